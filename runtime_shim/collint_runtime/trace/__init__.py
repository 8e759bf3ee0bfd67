"""Record the collectives of one rank: `python -m collint_runtime.trace --dir DIR script.py`.

`collint verify` compares the records. The command line and the file format are the interface;
nothing in this package is meant to be imported.
"""
