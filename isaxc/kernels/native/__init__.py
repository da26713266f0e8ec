"""Loops over single sites, which numba compiles. A program gets only the parts that its model needs."""
