"""Runs of models with parity rules."""
