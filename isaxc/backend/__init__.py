"""From a plan to Python source."""
