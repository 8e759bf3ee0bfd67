"""Tests of `collint verify` and of the recorder behind it."""
