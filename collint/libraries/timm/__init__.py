"""timm: models by name."""
