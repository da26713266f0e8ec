"""What a model must satisfy, beyond being well formed."""
