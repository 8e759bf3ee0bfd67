"""Ignite."""
