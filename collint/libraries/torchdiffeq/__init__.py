"""torchdiffeq."""
