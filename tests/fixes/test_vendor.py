import ast
import sys
from pathlib import Path

import pytest

from collint.cli import main
from collint.fixes.packages import first_party_modules


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pyproject.toml").touch()


def create(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


@pytest.mark.parametrize(
    ("files", "directory", "module"),
    [
        ([], ".", "collint_runtime"),
        (["app/__init__.py"], "app/_vendor", "app._vendor.collint_runtime"),
        (["app/__init__.py"], "app/collint_runtime", "app.collint_runtime"),
        (["src/app/train.py"], "src/app", "app.collint_runtime"),
        (["libs/core/app/__init__.py"], "libs/core/app", "app.collint_runtime"),
        ([], "my-scripts", "collint_runtime"),
    ],
)
def test_it_says_which_module_to_set(capsys, files, directory, module):
    create(*files)
    assert main(["vendor", directory]) == 0
    assert f'runtime-module = "{module}"\n' in capsys.readouterr().out
    assert len(list(Path().rglob("collint_runtime/__init__.py"))) == 1


def test_the_copy_is_complete_under_any_name():
    main(["vendor", "app"])
    copy = Path("app/collint_runtime")
    assert "Apache License" in (copy / "LICENSE").read_text()
    assert not (copy / "trace").exists()
    for path in copy.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                assert (copy / f"{node.module}.py").exists()
            elif isinstance(node, ast.ImportFrom | ast.Import):
                name = getattr(node, "module", node.names[0].name)
                assert name.partition(".")[0] in {"torch", *sys.stdlib_module_names}


def test_an_edited_copy_is_only_overwritten_on_request(capsys):
    main(["vendor", "app"])
    assert main(["vendor", "app"]) == 0
    assert "is up to date" in capsys.readouterr().out

    edited = Path("app/collint_runtime/__init__.py")
    original = edited.read_text()
    edited.write_text("# mine")
    assert main(["vendor", "app"]) == 2
    assert "__init__.py; pass --force" in capsys.readouterr().err
    assert edited.read_text() == "# mine"
    assert main(["vendor", "app", "--force"]) == 0
    assert edited.read_text() == original


def test_a_file_in_the_way(capsys):
    create("app")
    assert main(["vendor", "app"]) == 2
    assert "cannot write app/collint_runtime: Not a directory" in capsys.readouterr().err


def test_first_party_modules():
    create("src/app/__init__.py", "src/app/model.py", "tools/run.py", "tools/util.py", "wandb/log")
    assert first_party_modules(Path("tools/run.py")) == {"app", "tools", "run", "util"}
    assert first_party_modules(Path("src/app/model.py")) == {"app", "tools"}
