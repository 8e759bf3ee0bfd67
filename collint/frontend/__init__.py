"""Turns source bytes into the IR. Only `parse` and what it imports know LibCST."""
