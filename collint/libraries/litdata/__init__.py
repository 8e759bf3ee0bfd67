"""litdata."""
