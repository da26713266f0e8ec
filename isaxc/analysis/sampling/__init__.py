"""Plans for Markov chain Monte Carlo."""
