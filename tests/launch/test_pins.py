"""The usual ways to hold a package below a version."""

import pytest

from collint.index.launch import Launches, is_launch_file

POETRY = "[tool.poetry.dependencies]\ntransformers = "


def pin(files, script="train.py"):
    return Launches(files).is_pinned_below(script, "transformers", "4.46")


@pytest.mark.parametrize(
    ("path", "text", "line"),
    [
        ("requirements.txt", "# transformers==5.0\nTransformers == 4.40.0  # old", 2),
        ("requirements.in", "transformers>=4.30,!=4.38.0,<4.46", 1),
        ("requirements/base.txt", "transformers[torch, sentencepiece]~=4.40.0", 1),
        ("dev-requirements.txt", "transformers==4.40.* ; os_name == 'posix'", 1),
        ("constraints.txt", "transformers==4.40.0 \\\n  --hash=sha256:00", 1),
        ("pyproject.toml", '[project]\ndependencies = [\n"transformers<=4.45.2"]', 3),
        ("pyproject.toml", POETRY + '"4.40.0"', 2),
        ("pyproject.toml", POETRY + '{ version = "~4.40", extras = ["torch"] }', 2),
        ("Pipfile", '[packages]\ntransformers = "==4.40"', 2),
        ("uv.lock", 'version = 1\n[[package]]\nname = "transformers"\nversion = "4.40.0"\n', 3),
        ("environment.yaml", "dependencies:\n- conda-forge::transformers=4.40.0=pyhd_0", 2),
        ("environment.yml", "dependencies:\n- pip:\n  - transformers==4.40", 3),
        ("setup.py", 'setup(\n  install_requires=["transformers<4.41"])', 2),
        ("setup.cfg", "[options]\ninstall_requires =\n  transformers<4.41", 3),
    ],
)
def test_pinned(path, text, line):
    assert is_launch_file(path)
    found = pin({path: text})
    assert (found.path, found.line) == (path, line)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("requirements.txt", "transformers>=4.30"),
        ("requirements.txt", "transformers~=4.40"),
        ("requirements.txt", "transformers==4.*"),
        ("requirements.txt", "transformers<=4.46"),
        ("requirements.txt", "transformers==4.46.1"),
        ("requirements.txt", "# transformers==4.40.0"),
        ("requirements.txt", "sentence-transformers==2.2\ntransformers-stream-generator==0.0.4"),
        ("requirements.txt", "transformers @ git+https://example.org/transformers@v4.40"),
        ("pyproject.toml", POETRY + '"^4.40"'),
        ("pyproject.toml", POETRY + '"*"'),
        ("pyproject.toml", POETRY),
        ("setup.py", "transformers ="),
        ("docs/requirements.txt", "transformers==4.40.0"),
    ],
)
def test_not_pinned(path, text):
    assert pin({path: text}) is None


def test_the_nearest_folder_decides():
    files = {"requirements.txt": "transformers>=4.50", "old/requirements.txt": "transformers<4.40"}
    assert pin(files) is None
    assert pin(files, "old/src/train.py").path == "old/requirements.txt"


def test_files_of_one_folder_combine():
    old = {"requirements.txt": "transformers==4.40.0"}
    assert pin(old | {"setup.py": "'transformers>=4.30,<5'"}).path == "requirements.txt"
    assert pin(old | {"requirements-new.txt": "transformers==4.50.0"}) is None
