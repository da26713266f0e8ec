"""Solvers that prove an optimum or bound it: cuts, linear programmes, messages and mini-buckets."""
