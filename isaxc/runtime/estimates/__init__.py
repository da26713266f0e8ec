"""Reports and their errors."""
