"""Runs over many examples."""
