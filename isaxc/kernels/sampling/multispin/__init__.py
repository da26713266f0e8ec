"""Multi-spin coding: 32 sites, or 32 chains, in a machine word."""
