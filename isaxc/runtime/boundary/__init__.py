"""The runners of `mps`."""
