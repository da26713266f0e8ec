"""Annealing: the chains on the device, the schedule that the model itself suggests, and the search over rounds."""
