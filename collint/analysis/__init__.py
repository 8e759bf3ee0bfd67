"""Whole-program abstract interpretation that finds where ranks can part ways."""
