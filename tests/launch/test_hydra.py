"""Composition follows Hydra's defaults lists, with every option of a group as an alternative."""

from collint.index.launch import Launches, OneOf, Target, Unresolved


def compose(**files):
    named = {f"conf/{name.replace('__', '/')}.yaml": text for name, text in files.items()}
    return Launches(named).hydra("src/train.py", "../conf", "config")


def test_the_default_option_comes_first_and_the_primary_config_overrides_all():
    config = compose(
        config="defaults: [{data: web}, _self_]\ndata: {size: 2}",
        data__map="_target_: data.Map",
        data__web="size: 1\n_target_: data.Web",
    )
    web = {"_target_": Target("data.Web", "conf/data/web.yaml", 2), "size": 2}
    other = {"_target_": Target("data.Map", "conf/data/map.yaml", 1), "size": 2}
    assert config == {"data": OneOf((web, other))}


def test_options_inherit_and_nest():
    config = compose(
        config="defaults: [_self_, {model: big}, {optim@train.optim: sgd}]",
        model__big="defaults: [base, {head: linear}]\nwidth: 9",
        model__base="width: 1\ndepth: 2",
        model__head__linear="bias: true",
        optim__sgd="lr: 0.5",
    )
    assert config["model"].options[0] == {"width": 9, "depth": 2, "head": {"bias": True}}
    assert config["train"] == {"optim": {"lr": 0.5}}


def test_a_global_option_counts_only_when_chosen():
    files = {"experiment__a": "# @package _global_\nseed: 1"}
    assert compose(config="defaults: [_self_, experiment: null]\nseed: 0", **files) == {"seed": 0}
    assert compose(config="defaults: [_self_, experiment: a]\nseed: 0", **files) == {"seed": 1}


def test_interpolations():
    text = "a: {b: 1, c: '${.b}'}\nd: ${a.c}\ne: ${oc.env:HOME}\nf: ???\ng: ${g}"
    unknown = dict.fromkeys("efg", Unresolved())
    assert compose(config=text) == {"a": {"b": 1, "c": 1}, "d": 1, **unknown}


def test_cycles_and_missing_files():
    config = compose(config="defaults: [config, gone, {absent: x}]\na: 1")
    assert config == {"a": 1, "absent": Unresolved()}
    assert compose(other="a: 1") is None


def test_load_finds_a_file_beside_the_script():
    launches = Launches({"app/config.yaml": "loop:\n  _target_: loop.Loop"})
    target = Target("loop.Loop", "app/config.yaml", 2)
    assert launches.load("app/main.py", "config.yaml") == {"loop": {"_target_": target}}
    assert launches.load("app/main.py", "other.yaml") is None
