"""`collint diagnose`."""
