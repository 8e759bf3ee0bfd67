"""Ray Train and Ray actors."""
