"""Boundary tensor trains. Their matrices are small and change shape, so they run on NumPy."""
