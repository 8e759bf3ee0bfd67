"""synced_iter, padded_iter, any_rank and all_ranks on real ranks."""

import itertools
import logging
import warnings

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close
from torch.utils.data import DataLoader

from collint_runtime import (
    DroppedDataWarning,
    EmptyRankWarning,
    OutOfStepError,
    PeerFailedError,
    all_ranks,
    any_rank,
    padded_iter,
    synced_iter,
)
from ranks.harness import on_ranks, run_function
from ranks.models import SHARDED, batches, collectives, mine, net, pairs_mesh, shard


def unsynced_eval(how):
    model = shard(net(), how)
    with torch.no_grad():
        total = sum(model(batch).sum() for batch in batches(mine(3, 5)))
    dist.all_reduce(total)
    print("reached the end")


@pytest.mark.parametrize("how", SHARDED)
def test_an_uneven_loop_diverges_without_the_shim(how):
    result = run_function(unsynced_eval, how, collective_timeout=1)
    assert not result.finished
    assert "gloo" in "".join(result.stderr)
    assert "reached the end" not in "".join(result.stdout)


@pytest.mark.parametrize("how", SHARDED)
@on_ranks(2)
def test_synced_iter_stops_with_the_shortest(how):
    reference, data = net(), batches(mine(3, 5))
    model = shard(reference, how)
    expected = "after 3 item.*rank 0 ran out.*unread: 2 on rank 1"
    with torch.no_grad(), pytest.warns(DroppedDataWarning, match=expected) as caught:
        outputs = [model(batch) for batch in synced_iter(data)]
    assert_close(outputs, [reference(batch) for batch in data[:3]])
    assert caught.pop(DroppedDataWarning).filename == __file__


@on_ranks(2)
def test_the_unread_count_is_exact_where_it_can_be_known():
    begun = iter(DataLoader(range(9)))
    next(begun)
    sources = [
        (iter(range(9)), "7 on rank 1"),
        (DataLoader(range(18), batch_size=2), "7 on rank 1"),
        (enumerate(DataLoader(range(9)), 1), "7 on rank 1"),
        (begun, "6 on rank 1"),
        (enumerate(number for number in range(9)), "at least 1 on rank 1"),
        (itertools.count(), "at least 1 on rank 1"),
    ]
    for longer, expected in sources:
        with torch.inference_mode(), pytest.warns(DroppedDataWarning, match=f"unread: {expected}"):
            assert len(list(synced_iter(mine(range(2), longer)))) == 2


@on_ranks(3)
def test_an_empty_rank_is_reported_even_if_warnings_are_off():
    with pytest.warns(EmptyRankWarning, match="rank 0 had no items.*5 on rank 1, 2 on rank 2"):
        assert list(synced_iter(range(mine(0, 5, 2)))) == []
    records = []
    logging.getLogger("collint_runtime").addFilter(records.append)
    warnings.simplefilter("ignore")
    assert list(synced_iter(range(mine(0, 5, 2)))) == []
    assert [record.levelname for record in records] == ["ERROR"]


@on_ranks(2)
def test_even_loops_and_shared_exits_are_quiet():
    warnings.simplefilter("error")
    assert list(synced_iter([None, 0, False])) == [None, 0, False]
    assert list(synced_iter([])) == list(padded_iter([])) == []
    stream = (number for number in range(mine(5, 9)))
    for number in synced_iter(stream):
        if number == 2:
            break
    assert next(stream) == 3
    # Ranks may drop an unfinished iterator at different times.
    feed = synced_iter(range(mine(5, 9)))
    assert next(feed, None) == 0
    if mine(True, False):
        feed.close()
    assert all_ranks(True)


@on_ranks(2)
def test_next_with_a_sentinel_keeps_returning_it():
    feed = synced_iter(iter(range(mine(1, 3))))
    with pytest.warns(DroppedDataWarning):
        assert [next(feed, None) for _ in range(mine(3, 4))] == [0, *[None] * mine(2, 3)]


@on_ranks(2)
def test_each_step_costs_one_single_element_all_reduce():
    for wrap in synced_iter, padded_iter:
        with collectives() as seen:
            list(wrap(range(4)))
        assert seen == [("all_reduce", 1)] * 5
    with collectives() as seen:
        any_rank(True), all_ranks(True)
    assert seen == [("all_reduce", 1)] * 2


@on_ranks(3)
def test_a_loader_error_reaches_the_peers():
    def corrupt():
        yield 0
        raise OSError("bad shard")

    for wrap in synced_iter, padded_iter, lambda items: synced_iter(synced_iter(items)):
        for broken, error in (corrupt(), OSError), (None, TypeError):
            with pytest.raises(mine(PeerFailedError, error, PeerFailedError)) as caught:
                list(wrap(mine(range(3), broken, range(3))))
            if dist.get_rank() != 1:
                assert f"rank 1 raised {error.__name__}" in str(caught.value)
                assert caught.value.ranks == (1,)


@on_ranks(2)
def test_a_vote_paired_with_another_collective_raises():
    if dist.get_rank() == 0:
        dist.all_reduce(torch.tensor([40]))
    else:
        with pytest.raises(OutOfStepError, match="only some ranks"):
            next(synced_iter([1]))


@pytest.mark.parametrize("how", SHARDED)
@on_ranks(3)
def test_padded_iter_loses_nothing(how):
    reference = net()
    model = shard(reference, how)
    for counts in (3, 5, 4), (0, 5, 2):
        data = batches(mine(*counts))
        with torch.inference_mode():
            steps = [(model(batch), is_real) for batch, is_real in padded_iter(data)]
        assert len(steps) == 5
        assert_close([out for out, is_real in steps if is_real], [reference(x) for x in data])


@pytest.mark.parametrize("how", ["ddp", "fsdp2"])
@on_ranks(2)
def test_padded_iter_trains_when_the_loss_is_masked(how):
    reference = net()
    model = shard(reference, how)
    for batch, is_real in padded_iter(batches(mine(1, 3))):
        (model(batch).sum() * is_real).backward()
    for batch in batches(1, rank=0) + batches(3, rank=1):
        (reference(batch).sum() / 2).backward()
    for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
        assert_close(ours.grad.full_tensor() if how == "fsdp2" else ours.grad, theirs.grad)


@on_ranks(3)
def test_padding_survives_a_loop_that_empties_its_batches():
    data = [{"label": 10 * dist.get_rank() + index} for index in range(mine(0, 1, 3))]
    labels = [batch.pop("label") for batch, _ in padded_iter(data)]
    assert labels == mine([10, 10, 10], [10, 10, 10], [20, 21, 22])


@on_ranks(2)
def test_an_item_that_cannot_be_lent_raises_everywhere():
    with pytest.raises(mine(PeerFailedError, TypeError), match="cannot be pickled"):
        list(padded_iter(mine([], [lambda: None])))


@on_ranks(3)
def test_flags():
    for flags in itertools.product([False, True], repeat=3):
        assert any_rank(mine(*flags)) is any(flags)
        assert all_ranks(torch.tensor([mine(*flags)])) is all(flags)
    assert all_ranks(mine("text", 7, [0])) is True
    with pytest.raises(mine(RuntimeError, PeerFailedError, PeerFailedError), match="ambiguous"):
        any_rank(mine(torch.ones(2), True, True))


@on_ranks(4)
def test_subgroups_vote_apart():
    mesh = pairs_mesh()
    for group in mesh["shard"], mesh.get_group("shard"):
        data = range(mine(1, 2, 5, 3))
        with pytest.warns(
            DroppedDataWarning, match=mine(*["1 on rank 1"] * 2, *["2 on rank 2"] * 2)
        ):
            assert len(list(synced_iter(data, group=group))) == mine(1, 1, 3, 3)
        padded = list(padded_iter(mine("a", "bc", "", "d"), group=group))
        assert "".join(item for item, _ in padded) == mine("aa", "bc", "d", "d")
        assert any_rank(dist.get_rank() == 3, group=group) == mine(False, False, True, True)

    with pytest.raises(ValueError, match="one-dimensional"):
        any_rank(True, group=mesh)
    with pytest.raises(TypeError, match="not list"):
        any_rank(True, group=[0, 1])
    solo = dist.new_group([0])
    if dist.get_rank() == 0:
        assert any_rank(False, group=solo) is False
    else:
        with pytest.raises(ValueError, match="not a member"):
            any_rank(False, group=solo)
