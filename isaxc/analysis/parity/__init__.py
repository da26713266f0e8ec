"""Parity rules: solved by elimination over GF(2), or decoded."""
