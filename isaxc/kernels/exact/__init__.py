"""Exact contraction."""
