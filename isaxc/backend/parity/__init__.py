"""The writers of models with parity rules."""
