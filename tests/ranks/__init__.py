"""Tests that run on real gloo processes, and the harness that starts them."""
