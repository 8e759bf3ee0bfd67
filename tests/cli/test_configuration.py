"""collint.toml and [tool.collint]."""

import codecs
from dataclasses import fields

import pytest

from collint.api.config import Config

from .support import HANG, RANK_GUARD, REPOSITORY, TRAIN, UNUSED

IGNORING = 'ignore = ["CLD101"]\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("collint.toml", IGNORING),
        ("collint.toml", "[tool.collint]\n" + IGNORING),
        ("collint.toml", codecs.BOM_UTF8 + IGNORING.replace("\n", "\r\n").encode()),
        ("collint.toml", IGNORING.encode("utf-16")),
        ("pyproject.toml", "[project]\nname = 'x'\n[tool.collint]\n" + IGNORING),
        ("pyproject.toml", '[ tool . "collint" ]\n' + IGNORING),
        ("pyproject.toml", "[tool]\nother.list = []\ncollint." + IGNORING),
        ("pyproject.toml", "tool.collint." + IGNORING),
        ("pyproject.toml", '[tool.collint.per-file-ignores]\n"train.py" = ["CLD1"]'),
    ],
)
def test_places_and_spellings(project, name, content):
    project.write({name: content})
    assert project.found() == []


def test_another_tools_broken_pyproject_stops_nothing(project):
    project.write({"pyproject.toml": b"[project\n\xff"})
    assert project.found() == [HANG]


def test_config_flag_replaces_the_projects_file(project):
    project.write({"collint.toml": IGNORING, "ci/strict.toml": 'exclude = ["/a.py"]'})
    project.write({"a.py": UNUSED, "ci/pyproject.toml": ""})
    assert project.found("--config", "ci/strict.toml") == [HANG]
    assert "cannot read gone.toml" in project.error("check", "--config", "gone.toml")
    assert "no [tool.collint]" in project.error("check", "--config", "ci/pyproject.toml")


def test_two_files_in_one_folder_are_refused(project):
    project.write({"collint.toml": "", "pyproject.toml": "[tool.collint]"})
    assert "keep one of them" in project.error("check")


def test_select_flag_replaces_and_ignore_flag_adds(project):
    project.write({"collint.toml": IGNORING, "save.py": RANK_GUARD})
    assert project.found("--select", "CLD101") == [HANG]
    assert project.found("--ignore", "CLD301") == []


def test_per_file_ignores_keep_the_file_as_context(project):
    table = '[per-file-ignores]\n"data.py" = ["ALL"]\ntools = ["rank-guard"]'
    project.write({"collint.toml": table, "tools/deep/save.py": RANK_GUARD + UNUSED})
    assert project.found() == [("tools/deep/save.py", 7, "CLD002"), HANG]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("slect = []", "unknown key 'slect'; did you mean 'select'?"),
        ("rank_sources = []", "did you mean 'rank-sources'?"),
        ("synchronizers = []", "did you mean 'synchronisers'?"),
        ("zzz = 1", "the keys are select, ignore"),
        ('select = "CLD101"', "select: expected a list; write ['CLD101']"),
        ("select = []", "would check nothing"),
        ('ignore = ["E501"]', "ignore: unknown rule 'E501'"),
        ("exclude = [1]", "exclude: expected some text in quotes, not 1"),
        ('exclude = ["!"]', "exclude: '!' is not a valid path pattern"),
        ('pedantic = "yes"', "pedantic: expected true or false"),
        ('uneven-data = "drop"', "'truncate' or 'finish', not 'drop'"),
        ('sharded = ["model"]', "needs its module"),
        ('collectives = ["a/b.py:f"]', "not a dotted import path"),
        ('runtime-module = "os; import x"', "not a dotted import path"),
        ('even-loaders = ["a.b"]\nuneven-loaders = ["a.b"]', "in both even-loaders and uneven"),
        ('per-file-ignores = ["a.py"]', "expected a table"),
        ("[per-file-ignores]\npedantic = true", "pedantic belongs above this table's heading"),
        ("pedantic = true\n[tool.collint]", "pedantic must be inside [tool.collint]"),
        ("\n\nselect = [", "not valid TOML"),
        (b"\n# caf\xe9", "line 2 is not valid utf-8"),
    ],
)
def test_mistakes_are_named(project, content, message):
    project.write({"collint.toml": content})
    error = project.error("check")
    assert "collint.toml" in error and message in error


# Each program is silent until the declaration beside it is made.
DECLARED = {
    'collectives = ["vendor_comm.sync"]': RANK_GUARD.replace("dist.barrier", "vendor_comm.sync"),
    'rank-sources = ["vendor_comm.me"]': RANK_GUARD.replace("dist.get_rank", "vendor_comm.me"),
    'uneven-loaders = ["vendor_comm.rows"]': RANK_GUARD.replace(
        "if dist.get_rank() == 0", "for _ in vendor_comm.rows()"
    ),
    'sharded = ["vendor_comm.build"]': RANK_GUARD.replace("dist.barrier", "vendor_comm.build()"),
}


@pytest.mark.parametrize("declaration", DECLARED)
def test_declarations_that_add_findings(empty, declaration):
    empty.write({"job.py": "import vendor_comm\n" + DECLARED[declaration]})
    assert empty.found() == []
    empty.write({"collint.toml": declaration})
    assert [line for _, line, _ in empty.found()] == [6]


def test_declarations_that_remove_findings(project):
    vote = "flag = dist.get_rank() == 0\n    agree(flag)\n    if flag"
    guard = RANK_GUARD.replace("if dist.get_rank() == 0", vote)
    project.write({"job.py": "from comm import agree\n" + guard, "comm.py": "def agree(x): ...\n"})
    assert len(project.found()) == 2
    declarations = 'even-loaders = ["data.Records"]\nsynchronisers = ["comm.agree"]'
    project.write({"collint.toml": declarations})
    assert project.found() == []


def test_a_declaration_that_matches_nothing_is_a_warning(project):
    project.write({"collint.toml": 'sharded = ["train.biuld"]'})
    for _ in ("cold", "cached"):
        result = project.run("check")
        assert result.status == 1
        assert "collint.toml: the declaration 'train.biuld' matches nothing" in result.err


def test_model_files_are_read_from_beside_the_configuration(empty):
    job = "import vendor_comm\n" + RANK_GUARD.replace("dist.barrier", "vendor_comm.sync")
    empty.write({"job.py": job, "ci/lint.toml": 'models = ["ours.toml"]'})
    arguments = ("--config", "ci/lint.toml")
    assert "cannot read the model file ci/ours.toml" in empty.error("check", *arguments)
    empty.write({"ci/ours.toml": "[vendor_comm"})
    assert "ci/ours.toml" in empty.error("check", *arguments)
    empty.write({"ci/ours.toml": '[vendor_comm]\nsync = { collective = "barrier" }'})
    assert empty.found(*arguments) == [("job.py", 6, "CLD301")]


def test_uneven_data_chooses_the_fix(project):
    evaluation = TRAIN.replace(".sum().backward()", "").replace("def ", "@torch.no_grad()\ndef ")
    project.write(
        {"train.py": evaluation.replace("(model)", "(model, reshard_after_forward=True)")}
    )
    project.write({"collint.toml": 'uneven-data = "truncate"'})
    assert "synced_iter" in project.run("fix", "--unsafe-fixes").out
    project.write({"collint.toml": 'uneven-data = "finish"'})
    assert "with lockstep(model" in project.run("fix", "--unsafe-fixes").out


def test_every_key_is_documented():
    page = (REPOSITORY / "docs" / "configuration.md").read_text(encoding="utf-8")
    keys = {field.name.replace("_", "-") for field in fields(Config)} - {"label"}
    assert {key for key in keys if f"| `{key}` |" not in page} == set()
