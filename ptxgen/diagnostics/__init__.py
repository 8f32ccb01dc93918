"""Findings, the places they point at, and how they are shown."""

from ptxgen.diagnostics.model import Category, Diagnostic, Edit, Note, Severity, Span

__all__ = ["Category", "Diagnostic", "Edit", "Note", "Severity", "Span"]
