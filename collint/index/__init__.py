"""What a project holds, read once and never changed."""
