"""`collint verify`: run a job, or read its traces, and find where the ranks part ways."""
