"""What library calls do, for the behaviours that a model names but cannot spell out as data."""
