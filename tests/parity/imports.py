"""Imports a module, and holds what Millrace makes of it to what PyTorch and ONNX Runtime do."""

import copy
import json
import math
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from kinks import Nudging
from oracle import MEAN, STD, Case, Step, assert_parity, assert_step, collect, error, layer_draws, random_at
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional
from twins.families import CLASSES, main_output

import millrace as converter
from millrace.draws import GivenDraws

# Not every kink can be avoided: two rivals in a max pool may be within rounding of each other, which spoils
# the gradients of either program. A fault of ours would show with all images.
TRIES = 8
# So near to PyTorch in float32 that the measure of assert_parity must hold, whatever float64 gives.
SURELY_NEAR = 6e-4


@torch.no_grad()
def stir(model, size):
    """Makes every branch count, and the stored statistics plausible."""
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            fan_in = parameter[0].numel() if parameter.dim() else 1
            parameter.add_(0.3 * torch.rand_like(parameter) / math.sqrt(fan_in))
    norms = [module for module in model.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        model.train()(torch.randn(3, 3, *size))
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
        if norm.track_running_stats:
            norm.running_var += 0.2 * norm.running_var.mean()
    return model.train()


@dataclass
class Imported:
    model: nn.Module
    description: dict
    file: object
    pick: object = main_output  # from the model's result to the tensors that Millrace gives

    def outputs(self, model, x):
        picked = self.pick(model(x))
        return torch.cat([y.flatten(1) for y in (picked if isinstance(picked, list) else [picked])], 1)

    def case(self, size, batch):
        settings = {
            "run.task": "classify",
            "model.network": self.file,
            "run.seed": 0,
            "data.batch": batch,
            "data.size": size,
            "data.mean": MEAN,
            "data.std": STD,
            "optimizer.lr": 1e-6,
        }
        samples = {
            "image": torch.randint(0, 256, (batch, *size, 3), dtype=torch.uint8),
            "label": torch.randint(0, CLASSES, (batch,), dtype=torch.int32),
            "key": torch.randint(0, 2**62, (batch,)),
        }
        notes = {}
        if self.description["gives"] != "logits":
            with torch.no_grad():
                picked = self.pick(copy.deepcopy(self.model).eval()(torch.zeros(1, 3, *size)))
            strides = [
                round(size[0] / y.shape[2]) for y in (picked if isinstance(picked, list) else [picked])
            ]
            notes[self.description["gives"]] = json.dumps(strides)
        return Case(self.model, settings, samples, CLASSES, notes=notes)

    def draws(self, keys):
        """What Millrace is specified to draw."""
        axes = {
            step["salt"]: step.get("axis") for step in self.description["train"]["steps"] if "salt" in step
        }

        def draw(salt, shape):
            if salt not in axes:
                return torch.rand(shape)
            if axes[salt] is None:  # by the seed and the count of updates, which are both 0
                seeded = int(random_at(np.zeros(1, np.uint64), [salt])[0]) % 2**32
                return layer_draws(seeded, torch.zeros(1), math.prod(shape)).view(shape)
            moved = torch.empty(shape, device="meta").movedim(axes[salt], 0).shape
            return layer_draws(salt, keys, math.prod(shape) // len(keys)).view(moved).movedim(0, axes[salt])

        return GivenDraws(draw)

    def avoid_kinks(self, case):
        twin = copy.deepcopy(self.model)
        with self.draws(case.samples["key"]), Nudging(twin):
            twin(case.inputs(case.batch, torch.float32))
        tensors = {name: x.clone() for name, x in load_file(self.file).items()}  # off the file's pages
        for (name, old), new in zip(self.model.named_parameters(), twin.parameters(), strict=True):
            if not torch.equal(old, new):
                tensors[name] = old.data = new.detach()
        save_file(tensors, self.file, {"network": json.dumps(self.description)})

    def step(self, case, dtype, autocast=None):
        model = copy.deepcopy(self.model).to(dtype)
        with self.draws(case.samples["key"]), torch.autocast("cpu", autocast, enabled=autocast is not None):
            y = self.outputs(model, case.inputs(case.batch, dtype)).to(dtype)
        loss = y.square().mean() if case.notes else functional.cross_entropy(y, case.samples["label"].long())
        loss.backward()
        step = collect(model, {"logits": y, "train/loss": loss})
        kept = {f"model.{name}" for name in self.description["tensors"]}
        outputs = {
            name: x for name, x in step.outputs.items() if name in kept or not name.startswith("model.")
        }
        return Step(outputs, {name: x for name, x in step.gradients.items() if x is not None})


def imported(model, size, folder, pick=main_output, **options):
    file = folder / "network.safetensors"
    return Imported(model, converter.export(stir(model, size), file, size, **options), file, pick)


def is_surely_near(results, single):
    floor = 1e-3 * max(float(gradient.norm()) for gradient in single.gradients.values())
    gradients = results.gradients
    return (
        gradients.keys() == single.gradients.keys()
        and all(error(results[name], x.double()) < SURELY_NEAR for name, x in single.outputs.items())
        and all(
            error(gradients[name], x.double(), floor) < SURELY_NEAR for name, x in single.gradients.items()
        )
    )


def assert_trains_alike(millrace, network, size, batch, overrides=None):
    misses = []
    while True:
        case = network.case(size, batch)
        network.avoid_kinks(case)
        run = millrace(case, overrides)
        results, single = run(1), network.step(case, torch.float32)
        if is_surely_near(results, single):
            break
        exact = network.step(case, torch.float64)
        for name, x in exact.outputs.items():
            assert_parity(name, results[name], x, single.outputs[name])
        try:
            assert_step(results, exact, single)
            break
        except AssertionError as miss:
            misses.append(str(miss))
            assert len(misses) < TRIES, "\n".join(misses)
    return case, run


@torch.no_grad()
def assert_exports_alike(network, case, run):
    inferred = run(1)["inferred"]
    model = copy.deepcopy(network.model)
    weights = OrderedDict(load_file(run.folder / "export.safetensors"))
    weights._metadata = model.state_dict()._metadata  # MNASNet asks for it, and no safetensors file has it
    model.load_state_dict(weights, strict=True)
    single = network.outputs(model.eval(), case.inputs(case.batch, torch.float32))
    if error(inferred, single.double()) >= SURELY_NEAR:
        exact = network.outputs(model.double().train().eval(), case.inputs(case.batch, torch.float64))
        assert_parity("inference", inferred, exact, single)

    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(run.folder / "export.onnx", options)
    images = (case.samples["image"].permute(0, 3, 1, 2) / 255).numpy()
    for rows in case.batch, slice(0, 1):
        assert (
            error(torch.from_numpy(session.run(None, {"image": images[rows]})[0]), inferred[rows].double())
            < 1e-3
        )


def assert_alike(millrace, network, size, batch=3):
    assert_exports_alike(network, *assert_trains_alike(millrace, network, size, batch))
