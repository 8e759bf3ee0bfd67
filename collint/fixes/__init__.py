"""Turns the fixes that rules describe into changes to source files."""
