"""What each term is, whatever its keyword."""
