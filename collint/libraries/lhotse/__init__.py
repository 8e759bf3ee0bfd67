"""lhotse."""
