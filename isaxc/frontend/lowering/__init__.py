"""The syntax tree to a `Model`."""
