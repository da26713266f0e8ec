"""A model as the arrays and formulas that the native engine reads."""
