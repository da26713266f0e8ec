"""Runs of belief propagation."""
