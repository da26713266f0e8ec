"""Expressions and names as Python text."""
