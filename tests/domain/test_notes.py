"""A value's notes are plain words, so a misspelt one would never match."""

import re
from pathlib import Path

import collint
from collint.domain.values import NOTES

USES = re.compile(r'(?:noted|without)\("([a-z-]+)"\)|"([a-z-]+)" (?:not )?in \S+\.notes')


def test_each_note_in_the_source_is_explained():
    texts = (each.read_text("utf-8") for each in Path(collint.__file__).parent.rglob("*.py"))
    used = {set_ or asked for text in texts for set_, asked in USES.findall(text)}
    assert len(used) > 20
    assert used <= NOTES.keys()
