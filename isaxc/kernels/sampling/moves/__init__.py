"""Moves beyond redrawing single sites."""
