"""The writer of belief propagation."""
