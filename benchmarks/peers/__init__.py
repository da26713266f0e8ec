"""A script for each timed library. It takes one JSON argument of keywords, and prints its answer as JSON."""
