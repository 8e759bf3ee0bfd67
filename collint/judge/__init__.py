"""Compares what the ranks do, in effect trees, and says where they can part and how surely."""
