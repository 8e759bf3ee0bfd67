"""Which files are read, and which are reported."""

import os

import pytest

from collint.api.project import Request, load_projects

from .support import BROKEN, HANG, HANGING, RANK_GUARD, TRAIN, UNEVEN_DATA, UNUSED, git, under


def reported(workspace, *arguments):
    return [path for path, _, _ in workspace.found(*arguments)]


def test_paths_choose_what_is_reported_and_never_the_context(project):
    whole = project.report()["findings"]
    for path in ("train.py", "./train.py", "../project/train.py", str(project.root / "train.py")):
        report = project.report(path, path)
        assert report["findings"] == whole and report["summary"]["files"] == 1
    assert project.found("data.py") == []


def test_paths_in_the_report_start_at_the_working_directory(project, monkeypatch):
    (project.root / "docs").mkdir()
    monkeypatch.chdir("docs")
    (finding,) = project.report("..")["findings"]
    assert finding["path"] == "../train.py"
    assert {link["path"] for link in finding["evidence"]} == {"../train.py", "../data.py"}


@pytest.mark.parametrize("mark", [".git", ".git/HEAD", "pyproject.toml", "collint.toml"])
def test_the_project_is_found_by_walking_up(folder, mark):
    folder.write({"data.py": UNEVEN_DATA, "jobs/train.py": TRAIN})
    assert folder.found("jobs/train.py") == []
    folder.write({mark: ""})
    assert reported(folder, "jobs/train.py") == ["jobs/train.py"]


@pytest.mark.parametrize("mark", [".git", "pyproject.toml"])
def test_a_packages_own_pyproject_does_not_cut_it_off(folder, mark):
    folder.write({mark: "", "data.py": UNEVEN_DATA})
    folder.write({"jobs/train.py": TRAIN, "jobs/pyproject.toml": "[project]"})
    assert reported(folder, "jobs") == reported(folder) == ["jobs/train.py"]


def test_a_nested_project_keeps_its_configuration_however_it_is_reached(project):
    project.write(under("inner", {**HANGING, "a.py": UNUSED, "collint.toml": 'ignore = ["CLD1"]'}))
    assert reported(project, "inner") == ["inner/a.py"]
    assert reported(project) == reported(project, ".", "inner") == ["inner/a.py", "train.py"]
    assert project.report()["summary"]["files"] == 5


def test_without_a_mark_the_folder_is_the_project(folder):
    folder.write(HANGING)
    assert folder.found("train.py") == folder.found() == [HANG]


def test_an_installed_package_is_checked_alone_and_can_import_itself(empty):
    package = {**HANGING, "__init__.py": "", "train.py": TRAIN.replace("from data", "from p.data")}
    empty.write({**under("env/site-packages/p", package), "env/site-packages/q/a.py": BROKEN})
    report = empty.report("env/site-packages/p")
    assert [each["code"] for each in report["findings"]] == ["CLD101"] and not report["warnings"]


def test_a_script_in_the_home_folder_does_not_pull_all_of_it_in(empty, monkeypatch):
    monkeypatch.setenv("HOME", str(empty.root))
    empty.write({**HANGING, "Downloads/old.py": BROKEN})
    report = empty.report("train.py")
    assert len(report["findings"]) == 1 and report["warnings"] == []


def test_ignored_files_and_environments_are_skipped(empty):
    skipped = [
        *("out/a.py", "x_gen.py", "src/local.py", "private.py", "tmp/keep_gen.py"),
        *("py311/a.py", "conda/a.py", ".hidden/a.py", "node_modules/a.py", "build/lib/a.py"),
    ]
    kept = ["dist/a.py", "env/a.py", "keep_gen.py", "local.py", "src/out/a.py", "src/y_gen.py"]
    empty.write(dict.fromkeys(skipped + kept, UNUSED))
    empty.write(
        {
            ".gitignore": "\ufeff/out/\r\n*_gen.py\r\ntmp\r\n!keep_gen.py\r\n!\r\n[z-a]\r\n",
            "src/.gitignore": "local.py\n!y_gen.py\n",
            ".git/info/exclude": "private.py\n",
            "py311/pyvenv.cfg": "",
            "conda/conda-meta/history": "",
        }
    )
    assert reported(empty) == kept


def test_the_repositorys_gitignore_reaches_a_nested_project(empty):
    empty.write({".gitignore": "out/", "p/collint.toml": "", "p/a.py": "", "p/out/a.py": UNUSED})
    assert empty.found("p") == []


@pytest.mark.parametrize(
    "hiding", [{".gitignore": "scratch/\n*_gen.py"}, {"collint.toml": 'exclude = ["scratch"]'}]
)
def test_a_named_path_is_checked_although_a_walk_would_skip_it(project, hiding):
    project.write({**hiding, "scratch/train.py": TRAIN})
    assert project.found() == [HANG]
    assert reported(project, "scratch") == ["scratch/train.py"]
    assert reported(project, "scratch/train.py") == ["scratch/train.py"]


def test_exclude_patterns(empty, monkeypatch):
    empty.write(dict.fromkeys(["a.py", "src/a.py", "src/gen/a.py", "src/gen/b.py"], UNUSED))
    assert reported(empty, "--exclude", "./a.py,src/gen/") == ["src/a.py"]
    assert reported(empty, "--exclude", "a.py") == ["src/gen/b.py"]
    assert reported(empty, "--exclude", str(empty.root / "src")) == ["a.py"]
    monkeypatch.chdir("src")
    assert reported(empty, "--exclude", "gen/a.py") == ["a.py", "gen/b.py"]


def test_patterns_match_accents_however_they_are_composed(project):
    project.write({"e\u0301.py": UNUSED, "collint.toml": 'exclude = ["\xe9.py"]'})
    assert project.found() == [HANG]


def test_tracked_only_leaves_out_what_git_does_not_know(folder, monkeypatch):
    folder.write({**under("src", HANGING), "src/scratch.py": BROKEN})
    assert "cannot list the tracked files" in folder.error("check", "--tracked-only")
    git("init", cwd=folder.root)
    git("add", "src/data.py", "src/train.py", cwd=folder.root)
    monkeypatch.chdir("src")
    assert folder.found("--tracked-only") == [HANG]


def repository(folder, files):
    folder.write(files)
    git("init", cwd=folder.root)
    git("add", "--force", ".", cwd=folder.root)


@pytest.mark.parametrize("flags", [(), ("--tracked-only",)])
def test_a_tracked_file_is_read_although_it_is_ignored(folder, flags):
    tracked = ["a_gen.py", "data/a.py", "data/deep/a.py", "out/a.py"]
    repository(folder, dict.fromkeys(tracked, UNUSED) | {".gitignore": "data/\n*_gen.py\nout"})
    folder.write(dict.fromkeys(["b_gen.py", "data/b.py", "data/new/a.py"], UNUSED))
    folder.write({"data/.gitignore": "!b.py"})
    assert reported(folder, *flags) == tracked
    assert reported(folder, "--exclude", "out", *flags) == tracked[:-1]
    assert ("data/b.py" in reported(folder, "data", *flags)) == (not flags)


def test_a_repository_that_git_cannot_read_is_named(project):
    project.write({".git/index": "", ".gitignore": "a.py", "a.py": ""})
    (warning,) = project.report()["warnings"]
    assert warning.startswith("skipped all that git ignores in .")


@pytest.mark.parametrize("flags", [(), ("--tracked-only",)])
def test_no_command_from_the_repositorys_settings_is_run(folder, flags):
    repository(folder, {**HANGING, ".gitignore": "data.py"})
    for key in ("core.fsmonitor", "core.pager", "pager.ls-files"):
        git("config", key, "touch ran; false", cwd=folder.root)
    assert folder.found(*flags) == [HANG]
    assert not (folder.root / "ran").exists()


@pytest.mark.parametrize("command", [("check",), ("fix", "--apply")])
def test_the_hooks_pass_a_repository_without_python(folder, command):
    repository(folder, {"a.yaml": "a: 1"})
    folder.write({"untracked.py": BROKEN})
    assert folder.run(*command, "--tracked-only").status == 0


def test_symlinks_and_special_files_neither_loop_nor_repeat(project):
    os.mkdir("sub")
    for link, target in {
        "sub/up": "..",
        "knot": "knot",
        "knot.py": "knot.py",
        "gone.py": "nowhere.py",
        "sub/same.py": "../train.py",
    }.items():
        os.symlink(target, link)
    os.mkfifo("pipe.py")
    os.mkdir("folder.py")
    assert project.found() == project.found("sub/up/sub/up") == [HANG]
    assert "symbolic links" in project.error("check", "knot")
    assert "no Python files" in project.error("check", "pipe.py")


def test_no_python_files_is_an_error(empty):
    empty.write({"README.md": "", ".gitignore": "a.py", "a.py": ""})
    assert "no Python files in ." in empty.error("check")
    assert "not a Python file" in empty.error("check", "README.md")


@pytest.mark.parametrize(
    "runner", ["python3", "-S uv run --script", "-S uv -q run -s", "-S pipx run", "torchrun"]
)
def test_a_named_script_needs_no_suffix(project, runner):
    project.write({"launch": f"#!/usr/bin/env {runner}\n{TRAIN}", "notes.md": "#!/bin/sh"})
    report = project.report("launch", "notes.md")
    assert [each["path"] for each in report["findings"]] == ["launch"]
    assert report["warnings"] == ["skipped notes.md: not a Python file"]


def test_test_files_are_read_only_when_they_are_reported(project):
    project.write({"tests/test_a.py": BROKEN, "tests/test_b.py": RANK_GUARD})
    assert project.report("train.py")["warnings"] == []
    assert reported(project) == ["tests/test_a.py", "tests/test_b.py", "train.py"]


def test_small_launch_files_reach_the_analysis(project):
    wanted = {"conf/run.yaml": "a: 1", "requirements-dev.txt": "torch"}
    wanted["conf/ds.json"] = '{"zero_optimization": {"stage": 3}}'
    project.write({**wanted, "conf/run.yaml": "a: 1".encode("utf-16")})
    project.write({"vocab.json": " " * 70_000, "tests/ds.json": "", "notes.txt": ""})
    project.write({".gitignore": "runs", "runs/ds.json": ""})
    root = str(project.root)
    (loaded,) = load_projects(Request((f"{root}/train.py",), root, None, (), False, {}, None))
    assert loaded.settings.launch_files == wanted


def test_the_checked_code_is_never_run(project):
    trap = "open('ran', 'w')\n"
    project.write(dict.fromkeys(["libcst.py", "tokenize.py", "sitecustomize.py", "a.py"], trap))
    assert project.found("--jobs", "2") == [HANG]
    assert not (project.root / "ran").exists()
