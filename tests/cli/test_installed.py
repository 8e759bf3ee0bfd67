"""collint as its users get it: from a wheel, from a git URL and as a pre-commit hook."""

import json
import sys
import zipfile

import pytest

from .offline import offline_environment, source_repository
from .support import BROKEN, EVEN_DATA, HANG, TRAIN, UNEVEN_DATA, execute, git, places


@pytest.fixture
def source(tmp_path):
    return source_repository(tmp_path / "source")


@pytest.fixture
def env(tmp_path):
    return offline_environment(tmp_path / "offline")


def test_a_git_url_and_a_wheel_work_without_torch(project, source, env, tmp_path):
    expected = project.report("--no-cache")
    assert places(expected) == [HANG]
    scripts = tmp_path / "venv" / "bin"
    execute(sys.executable, "-m", "venv", "--without-pip", scripts.parent)
    pip = (sys.executable, "-m", "pip", "--python", scripts / "python")

    def assert_works(jobs):
        check = (scripts / "collint", "check", "--output-format", "json", "--no-cache", "-j", jobs)
        assert json.loads(execute(*check, "--exit-zero", env=env).stdout) == expected

    execute(*pip, "install", f"git+{source.as_uri()}", env=env)
    assert execute(scripts / "python", "-c", "import torch", env=env, check=False).returncode
    assert_works(jobs=1)

    build = (sys.executable, "-m", "build", "--wheel", "--no-isolation")
    execute(*build, "--outdir", tmp_path / "dist", source, env=env)
    (wheel,) = (tmp_path / "dist").iterdir()
    tracked = git("ls-files", "collint", "rules", "runtime_shim", cwd=source).stdout.split()
    wanted = {name.removeprefix("rules/").removeprefix("runtime_shim/") for name in tracked}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted
    assert any(name.startswith("collint/libraries/") and name.endswith(".toml") for name in wanted)

    execute(*pip, "install", "--force-reinstall", "--no-deps", wheel, env=env)
    assert_works(jobs=2)
    assert "synced_iter(loader" in execute(scripts / "collint", "fix", env=env, check=False).stdout
    execute(scripts / "collint", "vendor", "third_party", env=env)
    assert (project.root / "third_party/collint_runtime/__init__.py").exists()
    server = execute(scripts / "collint", "server", env=env, check=False)
    assert server.returncode == 2 and "lsp" in server.stderr


def test_pre_commit_fails_at_the_loop_that_a_dataset_edit_breaks(folder, source, env):
    def pre_commit(*arguments, check=True):
        return execute(sys.executable, "-m", "pre_commit", *arguments, env=env, check=check)

    def commit(*paths):
        git("add", *paths, cwd=folder.root)
        return git("commit", "-m", "Change", cwd=folder.root, env=env, check=False)

    revision = git("rev-parse", "HEAD", cwd=source).stdout.strip()
    hooks = [{"id": "collint"}, {"id": "collint-fix", "stages": ["manual"]}]
    config = {"repos": [{"repo": str(source), "rev": revision, "hooks": hooks}]}
    folder.write({".pre-commit-config.yaml": json.dumps(config)})
    folder.write({"data.py": EVEN_DATA, "train.py": TRAIN})
    git("init", cwd=folder.root)
    pre_commit("install")
    first = commit(".")
    assert first.returncode == 0 and "Passed" in first.stderr, first.stderr

    folder.write({"data.py": UNEVEN_DATA, "scratch.py": BROKEN})
    refused = commit("data.py")
    assert refused.returncode == 1 and "--> train.py:14:18" in refused.stderr
    assert "scratch.py" not in refused.stderr

    fixing = pre_commit("run", "--hook-stage", "manual", "collint-fix", check=False)
    assert "files were modified by this hook" in fixing.stdout
    assert "synced_iter(loader" in (folder.root / "train.py").read_text()
    assert commit("train.py").returncode == 0
