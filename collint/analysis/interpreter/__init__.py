"""Interprets functions over abstract values and records where ranks can part ways."""
