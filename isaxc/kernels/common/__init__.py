"""What every method uses."""
