"""A model as a factor graph, and the plan of belief propagation on it."""
