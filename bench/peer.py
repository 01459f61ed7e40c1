"""The peer: a tuned PyTorch training script that follows the recipe of a `classify` run.

It reads the run.toml in a run folder, in which Millrace has filled in every default, and prints one JSON
object a line. Under `torchrun`, or with RANK, WORLD_SIZE and --rendezvous, `step` is data-parallel.
"""

import argparse
import json
import math
import os
import time
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import torch
import torchvision
from timing import RATE_FACTOR, add_timing_options, prepare_torch, steps_per_second
from torchvision.io import ImageReadMode, decode_image, read_file
from torchvision.transforms import v2
from twins import Recipe, spread

Batch = tuple[torch.Tensor, torch.Tensor]

SHUFFLE_SAMPLES = 256
CACHE_BYTES = 1 << 30  # of decoded images, in each worker
# The values of model.arch that follow timm's model and not torchvision's.
TIMM_MODELS = {
    "convnext_tiny": "convnext_tiny",
    "vit_small": "vit_small_patch16_224",
    "dinov2_small": "vit_small_patch14_dinov2",
}
# What the script cannot follow, and the value that asks for nothing.
UNSUPPORTED = {
    "run.task": "classify",
    "data.accumulate": 1,
    "data.samples_per_epoch": 0,
    "data.val_fraction": 0,
    "data.balance": False,
    "data.interpolation": "bilinear",
    "augment.train_size": "auto",
    "augment.policy": "none",
    **{
        f"augment.{key}": 0
        for key in ("lighting", "hue", "grey", "blur", "rotation", "erase", "mixup", "cutmix")
    },
    "model.ema": 0,
    "model.frozen_bn": False,
    "model.sync_bn": False,
    "loss.class_weights": [],
    "optimizer.decay_norm_bias": True,
    "optimizer.layer_decay": 1,
    "optimizer.head_epochs": 0,
    "optimizer.merge_groups": False,
    "validate.patience": 0,
}


def say(**fields: Any) -> None:
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(fields | {"time": time.time()}), flush=True)


def read_recipe(path: Path, overrides: list[str]) -> Recipe:
    recipe = tomllib.loads((path / "run.toml" if path.is_dir() else path).read_text())
    for override in overrides:
        name, _, text = override.partition("=")
        section, key = name.split(".")
        try:
            recipe[section][key] = json.loads(text)
        except ValueError:
            recipe[section][key] = text
    if "mean" not in recipe["data"]:
        raise SystemExit(f"{path} lacks the defaults; give the folder of a run that `launch` has started")
    return recipe


def refuse_unsupported(recipe: Recipe) -> None:
    for name, plain in UNSUPPORTED.items():
        section, key = name.split(".")
        if recipe[section].get(key, plain) != plain:
            raise SystemExit(f"the peer cannot follow {name} = {recipe[section][key]}")


def transform_of(recipe: Recipe, training: bool) -> Any:
    """On uint8 throughout; the batch is normalised on the device."""
    size, augment = spread(recipe["data"]["size"], 2), recipe["augment"]
    if not (training and augment["enabled"]):
        return v2.Compose(
            [v2.Resize(round(min(size) / recipe["data"]["crop_fraction"])), v2.CenterCrop(size)]
        )
    steps = [v2.RandomResizedCrop(size, spread(augment["crop_area"], 2), spread(augment["crop_aspect"], 2))]
    if augment["flip"]:
        steps.append(v2.RandomHorizontalFlip(augment["flip"]))
    if augment["flip_vertical"]:
        steps.append(v2.RandomVerticalFlip(augment["flip_vertical"]))
    jitter = [augment[name] for name in ("brightness", "contrast", "saturation")]
    if any(jitter):
        steps.append(v2.ColorJitter(*jitter))
    return v2.Compose(steps)


class Photos:
    """Class folders. Like Millrace, it keeps decoded images unless data.cache is off."""

    def __init__(self, recipe: Recipe, split: str) -> None:
        folders = torchvision.datasets.ImageFolder(recipe["data"][split])
        self.classes, self.samples = folders.classes, folders.samples
        self.transform = transform_of(recipe, training=split == "train")
        self.room = 0 if recipe["data"]["cache"] in ("off", 0) else CACHE_BYTES
        self.cache: dict[int, torch.Tensor] = {}

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        path, label = self.samples[index]
        image = self.cache.get(index)
        if image is None:
            image = decode_image(read_file(path), ImageReadMode.RGB)
            if image.numel() <= self.room:
                self.cache[index] = image
                self.room -= image.numel()
        # Stacked in this order, a batch is channels-last without another copy.
        return self.transform(image).permute(1, 2, 0), label


def loader_of(recipe: Recipe, split: str, options: argparse.Namespace) -> Any:
    photos = Photos(recipe, split)
    return torch.utils.data.DataLoader(
        photos,
        recipe["data"]["batch"],
        shuffle=split == "train",
        drop_last=split == "train" and len(photos) >= recipe["data"]["batch"],
        num_workers=options.workers,
        persistent_workers=options.workers > 0,
        pin_memory=options.device == "cuda",
    )


def endless(loader: Any) -> Iterator[Batch]:
    while True:
        yield from loader


def matches(name: str, patterns: str | list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in spread(patterns, 1))


def model_of(recipe: Recipe, classes: int) -> Any:
    arch = recipe["model"]["arch"]
    if arch in TIMM_MODELS:
        import timm

        size = {} if "convnext" in arch else {"img_size": spread(recipe["data"]["size"], 2)}
        model = timm.create_model(TIMM_MODELS[arch], num_classes=classes, **size)
    else:
        model = torchvision.models.get_model(arch, num_classes=classes)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(not matches(name, recipe["model"].get("freeze", [])))
    if recipe["model"].get("weights"):
        from safetensors.torch import load_file

        fresh, stored = model.state_dict(), load_file(recipe["model"]["weights"])
        model.load_state_dict(
            {name: stored[name] if stored[name].shape == own.shape else own for name, own in fresh.items()}
        )
    return model


def optimizer_of(settings: dict[str, Any], model: Any) -> Any:
    groups = [*settings.get("group", []), {"match": "*"}]
    members: list[list[torch.Tensor]] = [[] for _ in groups]
    for name, parameter in model.named_parameters():
        members[[matches(name, group["match"]) for group in groups].index(True)].append(parameter)
    described = [
        {"params": parameters}
        | {key: settings[key] if g.get(key, "auto") == "auto" else g[key] for key in ("lr", "weight_decay")}
        for g, parameters in zip(groups, members, strict=True)
        if parameters
    ]
    if settings["kind"] == "sgd":
        return torch.optim.SGD(
            described, momentum=settings["momentum"], nesterov=settings["nesterov"], fused=True
        )
    kind = torch.optim.Adam if settings["kind"] == "adam" else torch.optim.AdamW
    return kind(described, betas=tuple(settings["betas"]), eps=settings["eps"], fused=True)


def rate_factor(recipe: Recipe, step: int, epoch_steps: int, total: int) -> float:
    """For the step that follows `step` finished ones."""
    schedule = recipe["schedule"]
    warmup = schedule.get("warmup_steps") or round(schedule.get("warmup_epochs", 0) * epoch_steps)
    factor: float = min(1, (step + 1) / warmup) if warmup else 1
    if schedule["kind"] == "cosine" and step >= warmup:
        floor = schedule["min_lr"] / recipe["optimizer"]["lr"]
        factor = floor + (1 - floor) * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2
    elif schedule["kind"] == "multistep":
        factor *= schedule["gamma"] ** sum(step >= epoch * epoch_steps for epoch in schedule["milestones"])
    elif schedule["kind"] == "exponential":
        factor *= schedule["gamma"] ** (step // epoch_steps)
    return factor


class Learner:
    def __init__(self, recipe: Recipe, model: Any, options: argparse.Namespace) -> None:
        self.recipe, self.device, self.bf16 = recipe, options.device, options.precision == "bf16"
        self.layout = torch.contiguous_format if options.channels_first else torch.channels_last
        self.model = model.to(self.device, memory_format=self.layout)
        self.network = self.model
        if torch.distributed.is_initialized():
            self.network = torch.nn.parallel.DistributedDataParallel(
                self.model, broadcast_buffers=False, gradient_as_bucket_view=True
            )
        if options.compile:
            self.network = torch.compile(self.network)
        self.optimizer = optimizer_of(recipe["optimizer"], self.model)
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.mean, self.std = (
            255 * torch.tensor(spread(recipe["data"][key], 3), device=self.device).view(3, 1, 1)
            for key in ("mean", "std")
        )

    def logits(self, network: Any, images: torch.Tensor) -> torch.Tensor:
        pixels = images.to(self.device, non_blocking=True).permute(0, 3, 1, 2)
        pixels = pixels.to(torch.float32, memory_format=self.layout)
        with torch.autocast(self.device, torch.bfloat16, enabled=self.bf16):
            return network(pixels.sub_(self.mean).div_(self.std)).float()

    def step(self, batch: Batch, factor: float = 1) -> torch.Tensor:
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor
        loss = torch.nn.functional.cross_entropy(
            self.logits(self.network, batch[0]),
            batch[1].to(self.device, non_blocking=True),
            label_smoothing=self.recipe["loss"].get("label_smoothing", 0),
        )
        loss.backward()
        if self.recipe["optimizer"]["clip_norm"]:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe["optimizer"]["clip_norm"])
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()

    def top1(self, loader: Any) -> float:
        self.model.eval()
        with torch.inference_mode():
            hits = sum(int((self.logits(self.model, x).argmax(1).cpu() == y).sum()) for x, y in loader)
        self.model.train()
        return hits / len(loader.dataset)

    def save(self, path: Path, step: int) -> None:
        start = time.perf_counter()
        with path.open("wb") as file:
            state = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict(), "step": step}
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        say(saved=step, save_ms=1000 * (time.perf_counter() - start))

    def load(self, path: Path) -> int:
        state = torch.load(path, map_location=self.device, mmap=True)
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        return int(state["step"])


def period(section: dict[str, Any], epoch_steps: int, total: int) -> int:
    return int(section.get("every_steps") or section.get("every_epochs", 0) * epoch_steps or total)


def train(recipe: Recipe, options: argparse.Namespace) -> None:
    training = loader_of(recipe, "train", options)
    validation = loader_of(recipe, "val", options) if recipe["data"].get("val") else None
    learner = Learner(recipe, model_of(recipe, len(training.dataset.classes)), options)
    done = learner.load(options.checkpoint) if options.checkpoint and options.checkpoint.exists() else 0
    total = recipe["run"].get("steps") or recipe["run"]["epochs"] * len(training)
    last = min(total, options.stop_at or total)
    for step, batch in zip(range(done + 1, last + 1), endless(training), strict=False):
        loss = learner.step(batch, rate_factor(recipe, step - 1, len(training), total))
        if step % recipe["log"]["every_steps"] == 0:
            say(step=step, loss=float(loss))
        if validation and (step == total or step % period(recipe["validate"], len(training), total) == 0):
            say(validated=step, top1=learner.top1(validation))
        if options.checkpoint and (
            step == last or step % period(recipe["checkpoint"], len(training), total) == 0
        ):
            learner.save(options.checkpoint, step)


def time_steps(recipe: Recipe, options: argparse.Namespace) -> None:
    """The training step alone, on one batch that is already on the device."""
    ranks = int(os.environ.get("WORLD_SIZE", "1"))
    if ranks > 1:
        rank = int(os.environ["RANK"])
        torch.distributed.init_process_group("gloo", options.rendezvous, rank=rank, world_size=ranks)
    classes = sum(entry.is_dir() for entry in Path(recipe["data"]["train"]).iterdir())
    learner = Learner(recipe, model_of(recipe, classes), options)
    share = recipe["data"]["batch"] // ranks
    shape = (share, *spread(recipe["data"]["size"], 2), 3)
    images = torch.randint(256, shape, dtype=torch.uint8, device=options.device)
    batch = (images, torch.randint(classes, (share,), device=options.device))
    say(
        samples_per_s=share
        * ranks
        * steps_per_second(lambda: learner.step(batch, factor=RATE_FACTOR), options)
    )
    if ranks > 1:
        torch.distributed.destroy_process_group()


def time_batches(batches: Iterator[Batch], warm_up: int, timed: int) -> None:
    for steps in (warm_up, timed):
        start = time.perf_counter()
        samples = sum(len(next(batches)[1]) for _ in range(steps))
    say(samples_per_s=samples / (time.perf_counter() - start))


def time_loader(recipe: Recipe, options: argparse.Namespace) -> None:
    """The loader alone, after one epoch that fills the caches."""
    loader = loader_of(recipe, "train", options)
    time_batches(endless(loader), len(loader) if loader.dataset.room else options.warm_up, options.steps)


def time_shards(recipe: Recipe, options: argparse.Namespace) -> None:
    """The same from webdataset, whose shuffle buffer the first steps fill."""
    import webdataset

    transform = transform_of(recipe, training=True)

    def prepare(sample: dict[str, Any]) -> tuple[torch.Tensor, int]:
        if options.pillow:
            image = v2.functional.pil_to_tensor(transform(sample["jpg"]))
        else:
            image = transform(
                decode_image(torch.frombuffer(sample["jpg"], dtype=torch.uint8), ImageReadMode.RGB)
            )
        return image.permute(1, 2, 0), int(sample["cls"])

    samples = webdataset.WebDataset(recipe["data"]["train"], resampled=True, shardshuffle=False)
    samples = samples.shuffle(SHUFFLE_SAMPLES)
    samples = (samples.decode("pil") if options.pillow else samples).map(prepare)
    loader = torch.utils.data.DataLoader(samples, recipe["data"]["batch"], num_workers=options.workers)
    time_batches(iter(loader), SHUFFLE_SAMPLES // recipe["data"]["batch"] + options.warm_up, options.steps)


def main() -> None:
    modes = {"train": train, "step": time_steps, "loader": time_loader, "shards": time_shards}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("run", type=Path, help="a run folder, or the run.toml in it")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--checkpoint", type=Path, help="train: save here, and continue from here")
    parser.add_argument("--stop-at", type=int, help="train: end after this step")
    parser.add_argument("--pillow", action="store_true", help="shards: use webdataset's own decoder")
    parser.add_argument("--rendezvous", help="step: torch.distributed's init_method")
    add_timing_options(parser)
    options = parser.parse_args()

    recipe = read_recipe(options.run, options.set)
    refuse_unsupported(recipe)
    prepare_torch(recipe["run"]["seed"], options)
    modes[options.mode](recipe, options)


if __name__ == "__main__":
    main()
