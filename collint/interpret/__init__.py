"""The abstract interpreter: runs code on abstract values, and records its effects."""
