"""From a `Model` to a plan."""
