"""The harness must tell a run that finishes from one that fails or hangs."""

from ranks.harness import run_script

PREAMBLE = """\
import os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
"""


def write(folder, body):
    script = folder / "main.py"
    script.write_text(PREAMBLE + body)
    return script


def test_a_script_sees_its_siblings_arguments_and_environment(tmp_path):
    (tmp_path / "sibling.py").write_text("WORD = 'hello'")
    write(
        tmp_path,
        "from sibling import WORD\n"
        "total = torch.tensor(rank + 1)\n"
        "dist.all_reduce(total)\n"
        "print(__name__, WORD, sys.argv[1], os.environ['EXTRA'], rank, total.item())\n",
    )
    result = run_script(
        "main.py", 3, cwd=tmp_path, env={"EXTRA": "e"}, args=["a"], collective_timeout=20
    )
    assert result.finished, str(result)
    assert [out.splitlines()[-1] for out in result.stdout] == [
        f"__main__ hello a e {rank} 6" for rank in range(3)
    ]


def test_a_wait_in_a_subgroup_times_out(tmp_path):
    body = "groups = dist.new_group(), dist.new_group()\ndist.barrier(groups[rank])\n"
    result = run_script(write(tmp_path, body), collective_timeout=0.5)
    assert not result.finished
    assert not result.timed_out
    assert "Timed out" in "".join(result.stderr)


def test_the_wall_clock_kills_a_sleeping_rank(tmp_path):
    result = run_script(write(tmp_path, "time.sleep(600)"), timeout=0.5)
    assert result.timed_out
    assert result.returncodes == [-9, -9]


def test_fresh_ranks_hash_strings_differently(tmp_path):
    script = write(tmp_path, "dist.barrier()\nprint(hash('word'))")
    result = run_script(script, fresh=True, collective_timeout=20)
    assert result.finished, str(result)
    assert len({out.splitlines()[-1] for out in result.stdout}) == 2
