"""Handlers for the runtime shim."""
