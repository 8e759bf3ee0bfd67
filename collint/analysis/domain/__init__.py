"""The abstract values and effects that the interpreter computes with."""
