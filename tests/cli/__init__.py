"""Tests of the command line, the Python API and the integrations built on them."""
