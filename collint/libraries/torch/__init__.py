"""Handlers for torch."""
