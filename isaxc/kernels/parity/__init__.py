"""The solutions of parity rules."""
