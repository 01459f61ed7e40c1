"""From gradients to weights: optimizers, groups, freezing, clipping, accumulation and loss scaling."""

import copy
from fnmatch import fnmatchcase

import pytest
import torch
from oracle import (
    assert_inference,
    assert_matches_pytorch,
    error,
    gradient_error,
    new_case,
    pytorch_step,
    split,
)

STEPS = 5

# The rates are high, so that a step is far larger than the rounding of the weights that it moves.
OPTIMIZERS = {
    "plain": {"kind": "sgd", "lr": 0.5, "momentum": 0, "weight_decay": 0},
    "momentum": {"kind": "sgd", "lr": 0.5, "momentum": 0.9, "weight_decay": 0.01},
    "nesterov": {"kind": "sgd", "lr": 0.5, "momentum": 0.8, "nesterov": True, "weight_decay": 0.01},
    "adam": {"kind": "adam", "lr": 0.01, "weight_decay": 0.01},
    "adamw": {"kind": "adamw", "lr": 0.01, "betas": (0.8, 0.99), "eps": 1e-6, "weight_decay": 0.1},
}
KINDS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}


def matches(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def assert_updates(millrace, options, groups=(), clip_norm=0.0, freeze=(), head_steps=0):
    """PyTorch's optimizer is given Millrace's gradients, and must take the same steps."""
    case = new_case(steps=STEPS)
    settings = {f"optimizer.{key}": value for key, value in options.items()}
    settings |= {
        "optimizer.clip_norm": clip_norm,
        "model.freeze": freeze,
        "optimizer.head_epochs": head_steps,
    }
    run = millrace(case, settings | ({"optimizer.group": groups} if groups else {}))

    parameters = dict(copy.deepcopy(case.model).double().named_parameters())
    start = {name: value.detach().clone() for name, value in parameters.items()}
    trained = {name: value for name, value in parameters.items() if not matches(name, freeze)}
    own_groups = []
    for name, value in trained.items():
        group = next((group for group in groups if matches(name, group["match"])), {})
        own_groups.append({"params": [value]} | {key: group[key] for key in group if key != "match"})
    optimizer = KINDS[options["kind"]](own_groups, **{key: options[key] for key in options if key != "kind"})

    for step in range(1, STEPS + 1):
        results = run(step)
        assert results.gradients.keys() == trained.keys()
        for name, gradient in results.gradients.items():
            trained[name].grad = gradient.double() if step > head_steps or name.startswith("fc.") else None
        norm = torch.nn.utils.clip_grad_norm_(trained.values(), clip_norm or float("inf"))
        assert norm > clip_norm
        assert error(results["train/grad_norm"], norm) <= 1e-4
        optimizer.step()
        for name, value in parameters.items():
            moved = results[f"model.{name}"] - start[name]
            assert error(moved, value.detach() - start[name]) <= 1e-4, f"{name} at step {step}"
        assert results["state.updates"] == step
    assert_inference(results, case)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer(millrace, name):
    assert_updates(millrace, OPTIMIZERS[name])


@pytest.mark.parametrize("name", ["nesterov", "adamw"])
def test_a_parameter_belongs_to_the_first_group_that_matches(millrace, name):
    groups = [
        {"match": ["fc.*"], "lr": 0.2},
        {"match": ["*.bias", "*bn?.weight"], "weight_decay": 0.0},
        {"match": ["layer[12].*"], "lr": 0.02, "weight_decay": 0.5},
    ]
    assert_updates(millrace, OPTIMIZERS[name], groups)


@pytest.mark.parametrize("name", ["momentum", "adam"])
def test_clipping(millrace, name):
    assert_updates(millrace, OPTIMIZERS[name] | ({"lr": 1.0} if name == "momentum" else {}), clip_norm=0.3)


@pytest.mark.parametrize("name", ["momentum", "adamw"])
def test_the_rest_joins_the_head_as_if_it_had_been_frozen(millrace, name):
    assert_updates(millrace, OPTIMIZERS[name], head_steps=2)


def test_frozen_parameters_neither_move_nor_decay(millrace):
    assert_updates(millrace, OPTIMIZERS["momentum"], freeze=["conv1.*", "layer2.*"])


@pytest.mark.parametrize(
    "freeze",
    [["conv1.*", "bn1.*", "layer1.*"], ["*conv*", "*.bn1.weight", "*.bn2.bias"], ["[bcl]*"], ["fc.*"]],
)
def test_gradients_pass_through_frozen_parameters(millrace, freeze):
    case = new_case()
    for name, parameter in case.model.named_parameters():
        parameter.requires_grad = not matches(name, freeze)
    assert_matches_pytorch(millrace(case, {"model.freeze": freeze})(1), case)


@pytest.mark.parametrize(("batch", "accumulate"), [(8, 2), (11, 4)])
def test_accumulation(millrace, batch, accumulate):
    case = new_case(batch=batch, steps=2)
    for name in case.samples:
        case.samples[name][batch:] = case.samples[name][:batch]
    run = millrace(case, {"data.accumulate": accumulate, "optimizer.lr": 1e-30, "optimizer.weight_decay": 0})
    micro_batches = [[rows] for rows in split(case.batch, accumulate)]
    assert_matches_pytorch(run(1), case, micro_batches)
    # The same samples and weights again: nothing of the first step may be left over.
    assert_matches_pytorch(run(2), case, micro_batches, outputs=["logits", "train/loss"])


def test_fp16_skips_steps_until_the_loss_scale_fits(millrace, device):
    if device != "cuda":
        pytest.skip("fp16 needs --device cuda")
    steps = 12
    case = new_case(batch=2, steps=steps)
    case.model.fc.weight.data *= 30
    for name in case.samples:
        case.samples[name] = torch.cat([case.samples[name][:2]] * steps)
    run = millrace(case, {"run.precision": "fp16"})
    first = next(step for step in range(1, steps + 1) if not run(step)["train/skipped"])
    assert first > 1

    skipped = run(first - 1)
    assert all(
        torch.equal(skipped[f"model.{name}"], value) for name, value in case.model.state_dict().items()
    )
    assert skipped["state.updates"] == 0
    results = run(first)
    assert results["train/loss_scale"] == 65536 / 2 ** (first - 1)
    assert results["state.updates"] == 1

    exact = pytorch_step(case, torch.float64).gradients
    theirs = pytorch_step(
        case, torch.float32, autocast=torch.float16, loss_scale=float(results["train/loss_scale"]) / 4
    )
    assert gradient_error(results.gradients, exact) <= 2 * gradient_error(theirs.gradients, exact)
