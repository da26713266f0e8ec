"""Sampling until the chains agree."""
