"""A second reading of the language, by enumeration. It shares only the parser with the compiler."""

from oracle.answers import Oracle, RationalOracle

__all__ = ["Oracle", "RationalOracle"]
