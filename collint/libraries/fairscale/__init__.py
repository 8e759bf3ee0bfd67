"""fairscale."""
