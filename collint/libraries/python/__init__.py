"""Handlers for the standard library."""
