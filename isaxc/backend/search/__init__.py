"""The writers of annealers."""
