import subprocess
import sys

import pytest

from .marks import ANY, ITER, SORTED, fixed

NEW = "from collint_runtime import synced_iter"
USE = "\n\ndef f():\n    return «a»\n"

# Each header is written as it should end up. A line that starts with "+" is one that the fix adds.
SORTED_HEADERS = [
    f"import os\n\nimport torch\n+{NEW}\n",
    f"import torch\nfrom accelerate import A\n+{NEW}\nfrom torch import nn\n\nfrom app import b\n",
    f'"""Doc."""\n\nimport os\n\n+{NEW}\nfrom torch import (\n    nn,\n)\n',
    f"import os\n+\n+{NEW}\n",
    f"from __future__ import annotations\n+\n+{NEW}\n\nfrom app import b\n",
    f"+{NEW}\n+\nfrom app import b\n\nfrom . import c\n",
    f'#!/usr/bin/env python\n"""Doc."""\n\n+{NEW}\n',
]
OTHER_HEADERS = [
    f"# Licence.\n+{NEW}\nfrom torch import nn\n",
    f"import os\n\n+{NEW}\n# Layers.\nfrom torch import nn\n",
    f"import os\nimport torch\n+{NEW}\nfrom typing import Any\n",
    f"from unsloth import U\nfrom torch import nn\n+{NEW}\n",
    f"import patches\n\nimport os\n\nimport torch\n+{NEW}\n",
    f"import os\nos.environ['A'] = '1'\nimport torch  # noqa: E402\n+{NEW}  # noqa: E402\n",
    f"import torch\n+{NEW}\nif TYPE_CHECKING:\n    from x import y\n",
    f"import torch\nfrom app import *\n+{NEW}\n",
    f"import torch\n+{NEW}\nfrom app import b\n".replace("app", "sibling"),
]


def versions(header):
    lines = header.splitlines(keepends=True)
    before = "".join(line for line in lines if not line.startswith("+"))
    return before, "".join(line.removeprefix("+") for line in lines)


@pytest.mark.parametrize("header", SORTED_HEADERS + OTHER_HEADERS)
def test_placement(header):
    before, after = versions(header)
    result = fixed(before + USE, ITER, first_party={"app", "sibling"})
    assert result == after + USE.replace("«a»", "synced_iter(a)")


def test_ruff_agrees_with_the_placement(tmp_path):
    (tmp_path / "app.py").touch()
    for index, header in enumerate(SORTED_HEADERS):
        result = fixed(versions(header)[0] + USE, ITER, first_party={"app"})
        (tmp_path / f"case_{index}.py").write_text(result)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=I", "--diff", "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("«a»\n", f"{NEW}\n\nsynced_iter(a)\n"),
        ("\ufeff«a»\n", f"\ufeff{NEW}\n\nsynced_iter(a)\n"),
        ("#!py\n# coding: utf-8\n«a»", f"#!py\n# coding: utf-8\n\n{NEW}\n\nsynced_iter(a)"),
        ("@d\ndef f(): «a»\n", f"{NEW}\n\n\n@d\ndef f(): synced_iter(a)\n"),
        ('"""Doc."""\n\n# Go.\n«a»\n', f'"""Doc."""\n\n{NEW}\n\n# Go.\nsynced_iter(a)\n'),
        ("«a»\nimport torch\n", f"{NEW}\n\nsynced_iter(a)\nimport torch\n"),
    ],
)  # fmt: skip
def test_a_file_without_imports_above_the_use(before, after):
    assert fixed(before, ITER) == after


def test_a_vendored_copy_goes_with_the_projects_own_imports():
    before = "import torch\n\nfrom app.data import d\n«a»\n"
    assert fixed(before, ITER, runtime_module="app._shim", first_party={"app"}) == (
        "import torch\n\nfrom app._shim import synced_iter\nfrom app.data import d\n"
        "synced_iter(a)\n"
    )


@pytest.mark.parametrize(
    ("header", "call"),
    [
        (NEW, "synced_iter"),
        (f"{NEW} as together", "together"),
        ("import collint_runtime", "collint_runtime.synced_iter"),
        ("import collint_runtime as rt", "rt.synced_iter"),
    ],
)
def test_an_existing_import_is_used(header, call):
    assert fixed(f"{header}\n{call}(b)\n«a»\n", ITER) == f"{header}\n{call}(b)\n{call}(a)\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("lockstep  # why", "any_rank, lockstep, synced_iter  # why"),
        ("(lockstep)", "(any_rank, lockstep, synced_iter)"),
        ("(\n    lockstep,  # a\n)", "(\n    any_rank,\n    lockstep,  # a\n    synced_iter,\n)"),
    ],
)  # fmt: skip
def test_an_existing_import_is_extended(before, after):
    result = fixed(f"from collint_runtime import {before}\n«a», «b»\n", ITER, ANY)
    assert result == f"from collint_runtime import {after}\nsynced_iter(a), any_rank(b)\n"


@pytest.mark.parametrize(
    "clash",
    [
        "def synced_iter(): pass",
        "def g(synced_iter): pass",
        "from other import synced_iter",
        "x = [1 for synced_iter in y]",
        "synced_iter(1)",
        "def g():\n    from other import *",
        f"{NEW}\nsynced_iter = None",
        f"def g():\n    {NEW}",
        "\N{FULLWIDTH LATIN SMALL LETTER S}ynced_iter = 1",
    ],
)
def test_a_name_that_is_taken_is_aliased(clash):
    result = fixed(f"import torch\n{clash}\n«a»\n", ITER)
    assert f"{NEW} as collint_synced_iter\n" in result
    assert result.endswith("\ncollint_synced_iter(a)\n")


def test_an_alias_that_is_taken_is_numbered():
    result = fixed("synced_iter = collint_synced_iter = 1\n«a»\n", ITER)
    assert result.endswith("\ncollint_synced_iter_2(a)\n")


def test_attributes_and_keywords_do_not_clash():
    assert fixed("x.synced_iter(synced_iter=1)\n«a»\n", ITER).endswith("\nsynced_iter(a)\n")


def test_the_builtin_needs_no_import_unless_it_is_shadowed():
    assert fixed("f(sorted(b), key=sorted)\n«a»\n", SORTED).startswith("f(sorted")
    assert fixed("import os\n\ndef f(sorted): «a»\n", SORTED) == (
        "import os\nfrom builtins import sorted as builtin_sorted\n\n"
        "def f(sorted): builtin_sorted(a)\n"
    )
