"""Plans for boundary tensor trains on a two-dimensional lattice."""
