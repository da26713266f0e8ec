"""Plans for simulated annealing."""
