"""The writer of contractions."""
