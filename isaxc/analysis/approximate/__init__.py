"""Plans for approximations, such as cross."""
