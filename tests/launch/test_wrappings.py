"""What configs and commands select, and which scripts they govern."""

import pickle

import pytest

from collint.index.launch import Launches, is_launch_file, is_relevant, without_data

ZERO3 = '{"zero_optimization": {"stage": 3}}'
FSDP = "distributed_type: FSDP\n"
DEEPSPEED = "distributed_type: DEEPSPEED\ndeepspeed_config:\n"


def selected(files, script="train.py", *mentioned, **options):
    found = Launches(files).wrappings(script, frozenset(mentioned), **options)
    assert pickle.loads(pickle.dumps(found)) == found
    return [each.strategy + "!" * each.tied for each in found]


@pytest.mark.parametrize(
    ("text", "strategy", "line"),
    [
        (FSDP, "fsdp1", 1),
        (FSDP + "fsdp_config:\n  fsdp_version: 2", "fsdp2", 1),
        (FSDP + "fsdp_config: {fsdp_sharding_strategy: NO_SHARD}", "no-shard", 1),
        (FSDP + "fsdp_config: {fsdp_sharding_strategy: 3}", "no-shard", 1),
        (DEEPSPEED + "  # zero_stage: 3\n  zero_stage: '1'", "zero1", 4),
        (DEEPSPEED + "  zero3_init_flag: true", "zero2", 1),
        ("distributed_type: MULTI_GPU\nfsdp_config: {}\ndeepspeed_config: {}", "ddp", 1),
        ("lr: 1\nfsdp: full_shard auto_wrap", "fsdp2", 2),
        ("fsdp: [full_shard, offload]\nfsdp_config: {version: 1}", "fsdp1", 1),
        ("fsdp: no_shard", "no-shard", 1),
        ("trainer:\n  strategy: deepspeed_stage_3_offload", "zero3", 2),
        ("trainer:\n  strategy: ddp_find_unused_parameters_true", "ddp", 2),
        ("strategy:\n  class_path: DeepSpeedStrategy\n  init_args:\n    stage: 3", "zero3", 4),
        ("strategy:\n  _target_: lightning.pytorch.strategies.FSDPStrategy", "fsdp1", 2),
        ("base: &base {stage: 3}\nds:\n  zero_optimization:\n    <<: *base", "zero3", 1),
    ],
)
def test_yaml_settings(text, strategy, line):
    (found,) = Launches({"a.yaml": text}).wrappings("train.py")
    assert (found.strategy, found.path, found.line) == (strategy, "a.yaml", line)


@pytest.mark.parametrize(
    ("text", "strategy", "line"),
    [
        ('{\n// "stage": 2,\n"zero_optimization": {\n\t"stage": "3",\n}}', "zero3", 4),
        ('{"curriculum": {"stage": 3},\n"zero_optimization": {"stage": 1}}', "zero1", 2),
        ('{"zero_optimization": {"stage": "auto"}}', "ddp", 1),
        ('{"train_batch_size": 8}', "ddp", 1),
    ],
)
def test_deepspeed_settings(text, strategy, line):
    assert is_relevant("ds.json", text.encode("utf-16"))
    found = Launches({"ds.json": text}).named("train.py", "./ds.json")
    assert (found.strategy, found.line, found.engine) == (strategy, line, True)


def test_a_script_s_own_batch_size_is_no_deepspeed_setting():
    text = '{"train_batch_size": 8, "learning_rate": 0.1}'
    assert Launches({"args.json": text}).named("train.py", "./args.json") is None


@pytest.mark.parametrize(
    "text",
    [
        "# distributed_type: FSDP",
        "note: 'distributed_type: FSDP'",
        "fsdp: ''\ndeepspeed: null\nstrategy: steps",
        "fsdp: false",
        "fsdp: {wrap: true}",
        "- fsdp",
        "fsdp: [",
        "fsdp: !!int full_shard",
        "fsdp: &a [*a]",
        "fsdp: \0",
        "fsdp: &a0 [x]\n" + "".join(f"k{i}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
    ],
)
def test_text_that_sets_nothing(text):
    assert selected({"a.yaml": text}) == []


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("accelerate launch --use_fsdp --fsdp_version 2 train.py", ["fsdp2!"]),
        ("accelerate launch --use_fsdp train.py", ["fsdp1!"]),
        ("accelerate launch --use-deepspeed --zero_stage=3 \\\n  ./train.py", ["zero3!"]),
        ("torchrun train.py --fsdp 'full_shard auto_wrap' 2>&1 | tee log", ["fsdp2!"]),
        ("accelerate launch --multi_gpu train.py --fsdp full_shard", ["fsdp2!"]),
        ("python -m train fit --trainer.strategy deepspeed_stage_3", ["zero3!"]),
        ("python train.py trainer.strategy=fsdp", ["fsdp1!"]),
        ("S=${1:-3}\ndeepspeed train.py --zero_stage $S", ["zero3!"]),
        ('A="--lr 1\n  --zero-stage 1"\nA="$A --x"\ndeepspeed $ROOT/train.py $A', ["zero1!"]),
        ('A=(\n  # --zero_stage 3\n  --zero_stage 2\n)\npython train.py "${A[@]}"', ["zero2!"]),
        ('C="python train.py --zero_stage 2"\necho $C\nsrun bash -c "$C"', ["zero2!"]),
        ('S=3\ncat <<E > $F\n{"zero_optimization": {"stage": $S}}\nE\nds train.py $F', ["zero3!"]),
        ("# python train.py --zero_stage 3\npython train.py # --zero_stage 3", []),
        ("python other.py --zero_stage 3 && python train.py", []),
        ("python pretrain.py --zero_stage 3", []),
        ("python train.py --note 'it", []),
    ],
)
def test_commands(command, expected):
    assert selected({"scripts/run.sh": command}) == expected


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("run.sh", "deepspeed big.py --deepspeed conf/ds.json"),
        ("run.sh", 'deepspeed big.py --deepspeed "$(dirname "$0")/conf/ds.json"'),
        ("run.sh", "cd conf\ndeepspeed ../big.py --deepspeed=ds.json"),
        ("run.sh", "accelerate launch --config_file conf/outer.yaml big.py"),
        ("Makefile", "DS ?= conf/ds.json\nall:\n\tdeepspeed big.py --deepspeed $(DS)"),
        ("README.md", "It's so:\n```sh\n$ deepspeed big.py \\\n --deepspeed conf/ds.json\n```"),
        ("README.md", "Don't forget `deepspeed big.py --deepspeed conf/ds.json`."),
    ],
)
def test_a_command_ties_a_config_to_its_script_alone(path, text):
    outer = DEEPSPEED + "  deepspeed_config_file: conf/ds.json"
    files = {path: text, "conf/ds.json": ZERO3, "conf/outer.yaml": outer}
    assert set(selected(files, "big.py")) == {"zero3!"}
    assert selected(files, "small.py") == []
    assert set(selected(files, "small.py", imported=True)) == {"zero3"}


def test_a_loose_config_governs_its_own_tree():
    files = {"examples/a/configs/ds.json": ZERO3, "examples/b/fsdp.yaml": FSDP}
    assert selected(files, "examples/a/train.py") == ["zero3"]
    assert selected(files, "examples/b/train.py") == ["fsdp1"]
    assert selected(files, "examples/c/train.py") == []


def test_a_literal_or_a_hydra_tree_ties_a_config():
    files = {"a/ds.json": ZERO3, "b/ds.json": ZERO3.replace("3", "2"), "conf/t/x.yaml": FSDP}
    assert selected(files, "b/train.py", "ds.json") == ["zero2!", "fsdp1"]
    assert selected(files, "src/train.py", "../conf") == ["fsdp1!"]
    assert Launches(files).named("train.py", "ds.json") is None


def test_a_config_that_does_not_parse_is_named():
    files = {"a.yaml": DEEPSPEED + "\tzero_stage: 3", "b.json": ZERO3[:-1], "c.yaml": "a: ["}
    first, second = Launches(files).malformed()
    assert (first.path, first.line, second.path) == ("a.yaml", 3, "b.json")
    assert "\\t" in first.reason


def test_data_is_told_from_configs():
    samples = [f"data/{number}.json" for number in range(500)]
    assert without_data([*samples, "data/a.yaml", "ds.json"]) == ["data/a.yaml", "ds.json"]
    assert not is_relevant("a.json", b'{"text": "deepspeed is fast"}')
    assert not is_launch_file("tests/ds.json")
    assert not is_launch_file("data/words.txt")
