"""How a sampler stores its sites, and which it redraws together."""
