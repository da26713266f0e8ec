"""The part of a program that numba compiles."""
