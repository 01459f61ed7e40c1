"""Cases, what PyTorch makes of them, and the measure by which Millrace must agree."""

import copy
import ctypes
import importlib
from dataclasses import dataclass, field

import numpy as np
import torch
import torchvision
from torch import nn
from torch.nn import functional
from torchvision.models.resnet import BasicBlock

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)

# ---- Models and cases ----


class SmallResNet(nn.Module):
    def __init__(self, num_classes, width=8, blocks=2):
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.relu = nn.ReLU()
        self.layer1 = nn.Sequential(*(BasicBlock(width, width) for _ in range(blocks)))
        self.layer2 = self.halving_stage(width, blocks)
        self.layer3 = self.halving_stage(2 * width, blocks)
        self.fc = nn.Linear(4 * width, num_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out")

    @staticmethod
    def halving_stage(width, blocks):
        shortcut = nn.Sequential(nn.Conv2d(width, 2 * width, 1, 2, bias=False), nn.BatchNorm2d(2 * width))
        rest = (BasicBlock(2 * width, 2 * width) for _ in range(blocks - 1))
        return nn.Sequential(BasicBlock(width, 2 * width, 2, shortcut), *rest)

    def forward(self, x):
        x = self.layer3(self.layer2(self.layer1(self.relu(self.bn1(self.conv1(x))))))
        return self.fc(x.mean((2, 3)))


TIMM_NAMES = {
    "mobilenet_v3_large": "mobilenetv3_large_100",
    **{f"convnext_{size}": f"convnext_{size}" for size in ("tiny", "small")},
    **{f"vit_{size}": f"vit_{size}_patch16_224" for size in ("tiny", "small", "base")},
    **{f"dinov2_{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base")},
}


def new_model(arch, classes, size=None, **timm_options):
    """The model as it is initialised, and the settings that make Millrace's the same."""
    if arch in TIMM_NAMES:
        timm_options |= {"img_size": size} if TIMM_NAMES[arch].startswith("vit") else {}
        timm = importlib.import_module("timm")
        return timm.create_model(TIMM_NAMES[arch], num_classes=classes, **timm_options), {"model.arch": arch}
    if arch == "resnet_small":
        return SmallResNet(classes), {"model.arch": arch, "model.width": 8, "model.blocks": 2}
    return torchvision.models.get_model(arch, num_classes=classes), {"model.arch": arch}


@dataclass
class Case:
    """What the driver is given. Without a model, Millrace draws its own initial weights."""

    model: nn.Module | None
    settings: dict
    samples: dict
    classes: int
    notes: dict = field(default_factory=dict, kw_only=True)  # for the samples' metadata

    def inputs(self, rows, dtype):
        x = self.samples["image"][rows].to(dtype) / 255
        if "shift" in self.samples:
            x = x + self.samples["shift"][rows, None, None].to(dtype)
        x = (x - torch.tensor(MEAN, dtype=dtype)) / torch.tensor(STD, dtype=dtype)
        return x.permute(0, 3, 1, 2).contiguous()

    @property
    def batch(self):
        return slice(0, self.settings["data.batch"])


def recipe_of(settings):
    """Dotted keys as the nested dictionaries that a twin takes."""
    recipe = {}
    for name, value in settings.items():
        section, key = name.split(".")
        recipe.setdefault(section, {})[key] = value
    return recipe


def norms(model):
    return [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]


def new_case(arch="resnet_small", batch=6, size=(16, 18), steps=1, classes=7, task="classify", **options):
    """Random images, and a model with no random draws in which no two tensors could be mistaken."""
    model, settings = new_model(arch, classes, size, **options)
    settings |= {"run.task": task, "data.batch": batch, "data.size": size}
    settings |= {"model.dropout": 0, "model.stochastic_depth": 0}
    for module in model.modules():
        if isinstance(module, nn.Dropout | torchvision.ops.StochasticDepth):
            module.p = 0.0
        if isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            nn.init.uniform_(module.weight, 0.5, 1.5)
        if getattr(module, "gamma", None) is not None:
            nn.init.uniform_(module.gamma, 0.5, 1.5)
        if getattr(module, "bias", None) is not None:
            nn.init.uniform_(module.bias, -0.3, 0.3)

    rows = batch * steps
    samples = {"image": torch.randint(0, 256, (rows, *size, 3), dtype=torch.uint8)}
    if task == "classify":
        samples["label"] = torch.randint(0, classes, (rows,), dtype=torch.int32)
    else:
        samples["target"] = (torch.rand(rows, classes) < 0.3).float()
    case = Case(model, settings, samples, classes)
    fit_running_statistics(case)
    return case


@torch.no_grad()
def fit_running_statistics(case):
    """Makes the stored statistics plausible, so that inference neither explodes nor fades."""
    for norm in norms(case.model):
        norm.momentum = 1.0
    case.model(case.inputs(case.batch, torch.float32))
    for norm in norms(case.model):
        norm.momentum = 0.1
        norm.running_var += 0.2 * norm.running_var.mean()


@torch.no_grad()
def avoid_kinks(case):
    """Nudges the norm layers' biases until no ReLU's input in the first step is within rounding of a kink.

    On the wrong side of one, a gradient differs by far more than rounding, and neither program is at fault.
    """
    twin = copy.deepcopy(case.model).double()
    original = dict(zip(norms(twin), norms(case.model), strict=True))
    nudges = torch.linspace(-0.03, 0.03, 13, dtype=torch.float64)
    latest = []

    def nudge(module, arguments):
        values = arguments[0].transpose(0, 1).flatten(1) + nudges[:, None, None]
        distances = values.abs()
        if isinstance(module, nn.ReLU6):
            distances = torch.minimum(distances, (values - 6).abs())
        best = nudges[distances.amin(2).argmax(0)]
        original[latest[-1]].bias += best.float()
        return arguments[0] + best[:, None, None]

    for module in twin.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.register_forward_pre_hook(lambda norm, _: latest.append(norm))
        if isinstance(module, nn.ReLU | nn.ReLU6):
            module.register_forward_pre_hook(nudge)
    twin(case.inputs(case.batch, torch.float64))
    return case


# ---- Random draws ----


def random_at(keys, counters):
    """As in base/random.h, on arrays of uint64."""

    def mix(bits):
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
        return bits ^ bits >> np.uint64(31)

    return mix(keys ^ mix((np.array(counters, np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)))


def salt_of(name):
    hasher = ctypes.CDLL("libxxhash.so.0").XXH32
    hasher.argtypes, hasher.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint32], ctypes.c_uint32
    return hasher(name.encode(), len(name), 0)


def layer_draws(salt, keys, count):
    """[samples, count]: what the layer with that salt draws from [0, 1)."""
    streams = random_at(keys.numpy().astype(np.uint64), [salt])
    bits = random_at(streams[:, None], np.arange(count))
    return torch.from_numpy((bits >> np.uint64(40)) / 2**24)


# ---- Losses ----


def two_way_loss(logits, targets, positive_temperature=4.0, negative_temperature=1.0):
    """In the published form, which masks with a large constant."""

    def mean_over_lines(x, y):
        x, y = x[(y > 0).any(1)], y[(y > 0).any(1)]
        negatives = negative_temperature * (x / negative_temperature - 100 * (y != 0)).logsumexp(1)
        positives = positive_temperature * (-x / positive_temperature - 100 * (y <= 0)).logsumexp(1)
        return functional.softplus(negatives + positives).sum() / max(1, len(x))

    return mean_over_lines(logits, targets) + mean_over_lines(logits.T, targets.T)


def loss_of(case, logits, rows):
    settings = case.settings
    if settings["run.task"] == "classify":
        samples = case.samples
        truth = samples["target"][rows].to(logits) if "target" in samples else samples["label"][rows].long()
        weights = samples["class_weight"].to(logits) if "class_weight" in samples else None
        return functional.cross_entropy(
            logits, truth, weights, label_smoothing=settings.get("loss.label_smoothing", 0.0)
        )
    targets = case.samples["target"][rows].to(logits.dtype)
    if settings["loss.kind"] == "bce":
        return functional.binary_cross_entropy_with_logits(
            logits, targets, weight=(targets >= 0).to(logits.dtype)
        )
    temperatures = (
        settings.get("loss.positive_temperature", 4.0),
        settings.get("loss.negative_temperature", 1.0),
    )
    return two_way_loss(logits, targets, *temperatures)


# ---- One step in PyTorch ----


def split(rows, parts):
    """Nearly equal slices, the larger ones first."""
    pieces = torch.arange(rows.start, rows.stop).tensor_split(parts)
    return [slice(int(piece[0]), int(piece[-1]) + 1) for piece in pieces]


@dataclass
class Step:
    outputs: dict  # under the driver's names
    gradients: dict


def collect(model, outputs):
    buffers = {f"model.{name}": buffer for name, buffer in model.named_buffers()}
    gradients = {name: value.grad for name, value in model.named_parameters() if value.requires_grad}
    return Step({name: value.detach() for name, value in (outputs | buffers).items()}, gradients)


def pytorch_step(case, dtype, micro_batches=None, autocast=None, loss_scale=1.0):
    """Gradients of the mean loss over the first batch. Each micro-batch is a list of the ranks' rows, which
    are normalised apart and then share one loss."""
    model = copy.deepcopy(case.model).to(dtype)
    total = 0
    for shards in micro_batches or [[case.batch]]:
        with torch.autocast("cpu", autocast, enabled=autocast is not None):
            logits = torch.cat([model(case.inputs(rows, dtype)) for rows in shards]).to(dtype)
        loss = loss_of(case, logits, slice(shards[0].start, shards[-1].stop)) * len(logits) / case.batch.stop
        (loss * loss_scale).backward()
        total += loss
    step = collect(model, {"logits": logits, "train/loss": total})
    return Step(step.outputs, {name: value / loss_scale for name, value in step.gradients.items()})


@torch.no_grad()
def pytorch_inference(case, weights, dtype):
    model = copy.deepcopy(case.model)
    model.load_state_dict(weights, strict=True)
    return model.to(dtype).eval()(case.inputs(case.batch, dtype))


# ---- The measure ----


def error(value, exact, floor=0.0):
    assert value.shape == exact.shape
    return float((value.double() - exact).norm() / max(float(exact.double().norm()), floor, 1e-30))


def gradient_error(gradients, exact):
    """Of all gradients as one vector."""
    return error(*(torch.cat([side[name].flatten() for name in exact]) for side in (gradients, exact)))


def assert_parity(name, ours, exact, single, floor=0.0):
    """Within 1e-3 of PyTorch in float64, or within three times the error of PyTorch in float32."""
    our_error, their_error = error(ours, exact, floor), error(single, exact, floor)
    assert our_error <= max(1e-3, 3 * their_error), (
        f"{name}: off by {our_error:.2g}, PyTorch by {their_error:.2g}"
    )


def assert_step(results, exact, single, outputs=None):
    """Every gradient, and the named outputs or else all of them."""
    for name in exact.outputs if outputs is None else outputs:
        assert_parity(name, results[name], exact.outputs[name], single.outputs[name])
    gradients = results.gradients
    assert gradients.keys() == exact.gradients.keys()
    floor = 1e-3 * max(float(gradient.norm()) for gradient in exact.gradients.values())
    for name, gradient in gradients.items():
        assert_parity(f"gradient of {name}", gradient, exact.gradients[name], single.gradients[name], floor)


def assert_matches_pytorch(results, case, micro_batches=None, outputs=None):
    exact, single = (pytorch_step(case, dtype, micro_batches) for dtype in (torch.float64, torch.float32))
    assert_step(results, exact, single, outputs)


def assert_inference(results, case):
    exact, single = (
        pytorch_inference(case, results.under("model."), dtype) for dtype in (torch.float64, torch.float32)
    )
    assert_parity("inference", results["inferred"], exact, single)
