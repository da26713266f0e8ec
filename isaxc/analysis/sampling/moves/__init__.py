"""The moves that a sampler makes beyond redrawing single sites."""
