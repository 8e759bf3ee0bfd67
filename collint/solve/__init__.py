"""Splits a project into units, interprets them in rounds, and gathers what the judge finds."""
