"""The words that a spec can use for `facets`, `items` and `needs`. docs/models.md explains them."""

MEANINGFUL = frozenset(
    """
    rank data clock unknown is-main not-main index size agreed fitted share token output
    scalar number text tensor mask list dict set stream nullable length order even endless loader
    subgroup world rng module buffers decoder ddp fsdp1 fsdp2 zero3 tensor-parallel children
    reshards keeps assumed sharded wrapped gathering alone staggered joined gathered lockstep
    no-sync instant no-grad zero3-config torch-local numpy-local python-local local-rng
    """.split()  # noqa: SIM905
)

IGNORED = frozenset(
    """
    count exhausted failed axis stage member implied filed guess none absent chosen by-rank raw
    width
    limit remainder ragged gap defaulting lazy shape maybe-key inputs keyed micro generator
    data-group mesh auto-sync engine grad others in-signal zero3-config-kept seeded varying
    qualifiers cause content structure varies arithmetic polarity container extent wrapping
    descriptive by-name region-modes sides lasting-modes
    """.split()  # noqa: SIM905
)
"""Model files for 0.1 may use these. What they said is now worked out from the code."""
