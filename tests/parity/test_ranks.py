"""Several ranks against one PyTorch process, and against DistributedDataParallel."""

import copy
import os

import pytest
import torch
from oracle import assert_matches_pytorch, assert_step, avoid_kinks, collect, loss_of, new_case, split
from torch import distributed


def assert_ranks_agree(run, ranks):
    """On everything that was reduced, and so on the new weights, to the bit."""
    first = run(1)
    assert first["train/votes"] == sum(range(1, ranks + 1))
    own = ("logits", "output.")
    shared = [name for name in first if not name.startswith(own) and "running_" not in name]
    for rank in range(1, ranks):
        other = run(1, rank)
        assert [name for name in shared if not torch.equal(first[name], other[name])] == []


@pytest.mark.parametrize(("ranks", "accumulate"), [(1, 1), (2, 1), (3, 1), (3, 2)])
@pytest.mark.parametrize("task", ["classify", "multilabel"])
def test_with_sync_bn_the_rank_count_makes_no_difference(millrace, task, ranks, accumulate):
    case = new_case(batch=7, task=task)
    if task == "multilabel":
        case.settings["loss.kind"] = "two_way"
    run = millrace(case, {"run.ranks": ranks, "data.accumulate": accumulate, "model.sync_bn": True})
    outputs = ["train/loss", *(f"model.{name}" for name, _ in case.model.named_buffers())]
    assert_matches_pytorch(run(1), case, [[rows] for rows in split(case.batch, accumulate)], outputs)
    assert_ranks_agree(run, ranks)


def test_ranks_and_runs_agree_though_their_timings_jitter(millrace, monkeypatch):
    monkeypatch.setenv("MILLRACE_EMULATION_FAULT", "jitter")
    case = new_case(batch=7)
    first, second = (millrace(case, {"run.ranks": 3, "model.sync_bn": True}) for _ in range(2))
    assert_ranks_agree(first, 3)
    assert all(torch.equal(value, second(1)[name]) for name, value in first(1).items())


def test_many_buckets_between_the_norm_layers_collectives(millrace):
    """The second rank has one sample, and in the last stage one value per channel."""
    case = avoid_kinks(new_case("resnet18", batch=3, size=(32, 32)))
    run = millrace(case, {"run.ranks": 2, "model.sync_bn": True, "optimizer.lr": 1e-5})
    assert_matches_pytorch(run(1), case, outputs=["train/loss"])
    assert_ranks_agree(run, 2)


@pytest.mark.parametrize("loss", ["two_way", "bce"])
def test_uneven_shards_are_weighted_by_their_samples(millrace, loss):
    case = new_case(batch=11, task="multilabel")
    case.settings["loss.kind"] = loss
    run = millrace(case, {"run.ranks": 2, "data.accumulate": 2})
    micro_batches = [split(rows, 2) for rows in split(case.batch, 2)]
    assert_matches_pytorch(run(1), case, micro_batches, ["train/loss"])
    assert_ranks_agree(run, 2)


def distributed_rank(rank, case, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    rows = split(case.batch, 2)[rank]
    steps = []
    for dtype in torch.float64, torch.float32:
        model = copy.deepcopy(case.model).to(dtype)
        parallel = torch.nn.parallel.DistributedDataParallel(model)
        logits = parallel(case.inputs(rows, dtype))
        loss_of(case, logits, rows).backward()
        steps.append(collect(model, {"logits": logits}))
    torch.save(steps, folder / f"{rank}.pt")
    distributed.destroy_process_group()


def test_two_ranks_match_distributed_data_parallel(millrace, tmp_path):
    case = new_case(batch=8)
    run = millrace(case, {"run.ranks": 2})
    torch.multiprocessing.spawn(distributed_rank, (case, tmp_path), nprocs=2)
    for rank in range(2):
        assert_step(run(1, rank), *torch.load(tmp_path / f"{rank}.pt", weights_only=False))
    assert_ranks_agree(run, 2)
