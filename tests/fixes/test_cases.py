"""The programs in fixtures/fixes, fixed and then run on real ranks.

Each prints RIGHT on every rank if its results are. Its `# case:` line has some of these words:

- `hangs` or `finishes`: what it does as it stands;
- `repair`: it must get a fix; `clean`: it must get no finding;
- `unsafe`: allow unsafe fixes; `finish`: set `uneven-data` to that; `ranks=N`.

Set COLLINT_RUN_UNFIXED=1 to check the first word too, which takes a timeout for each hang.
"""

import os
import re
import shutil
from pathlib import Path

import pytest
from ranks.harness import run_script

import collint
from collint.cli import main

FOLDER = Path(__file__).parents[2] / "fixtures" / "fixes"
CASES = sorted(FOLDER.glob("[!_]*.py"))


def run(words, collective_timeout):
    ranks = next((int(word[6:]) for word in words if word.startswith("ranks=")), 2)
    result = run_script("main.py", ranks, collective_timeout=collective_timeout)
    return all("RIGHT" in output for output in result.stdout), str(result)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_what_is_fixed_is_right_and_what_still_hangs_is_reported(case, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    _, line, source = re.split(r"# case: (.*)\n", case.read_text())
    words, script = line.split(), Path("main.py")
    script.write_text(source)
    shutil.copy(FOLDER / "_job.py", "job.py")
    Path("collint.toml").write_text('uneven-data = "finish"' if "finish" in words else "")
    if os.environ.get("COLLINT_RUN_UNFIXED"):
        is_right, log = run(words, collective_timeout=2)
        assert is_right == ("finishes" in words), log

    before = collint.check().findings
    assert not ("clean" in words and before)
    assert not any("collint failed" in each.help for each in before)
    main(["fix", "--apply", *(["--unsafe-fixes"] if "unsafe" in words else [])])
    if script.read_text() == source:
        assert "repair" not in words, [each.help for each in before]
        assert before or "finishes" in words
    else:
        is_right, log = run(words, collective_timeout=20)
        assert is_right, script.read_text() + log
        assert collint.check().findings == ()
