"""Decides launches whose threads compete for tickets, locks and words, without trying their orders.

docs/verifier-contention.md has the whole argument. `proof.py` puts its parts together.
"""
