"""Specs and kernels for Python programs. Import these from `ptxgen` itself."""
