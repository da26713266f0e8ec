"""The writers of samplers."""
