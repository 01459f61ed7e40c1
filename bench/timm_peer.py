"""The peer for today's recipe: timm's own loader, mixing, loss, optimizer, schedule and average.

Like peer.py, it follows the run.toml in a run folder and prints one JSON object a line.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import timm
import torch
from peer import endless, read_recipe, say
from timm.data import FastCollateMixup, Mixup, create_dataset, create_loader, create_transform
from timm.loss import SoftTargetCrossEntropy
from timm.optim import create_optimizer_v2
from timm.scheduler import CosineLRScheduler
from timm.utils import ModelEmaV3
from twins import Recipe, spread

TORCHVISION_MAGNITUDES = 3  # to one of timm's


def view_options(recipe: Recipe, training: bool) -> dict[str, Any]:
    data, augment = recipe["data"], recipe["augment"]
    magnitude = augment["policy_magnitude"] // TORCHVISION_MAGNITUDES
    return {
        "input_size": (3, *spread(data["size"], 2)),
        "is_training": training,
        "interpolation": data["interpolation"],
        "mean": spread(data["mean"], 3),
        "std": spread(data["std"], 3),
        "crop_pct": data["crop_fraction"],
        "scale": spread(augment["crop_area"], 2),
        "hflip": augment["flip"],
        "color_jitter": None,
        "auto_augment": f"rand-m{magnitude}-n{augment['policy_count']}-p{augment['policy_chance']}-inc1",
        "re_prob": augment["erase"],
        "re_mode": {"mean": "const", "noise": "pixel"}[augment["erase_fill"]],
    }


def mixing_options(recipe: Recipe, dataset: Any) -> dict[str, Any]:
    return {
        "mixup_alpha": recipe["augment"]["mixup"],
        "cutmix_alpha": recipe["augment"]["cutmix"],
        "prob": recipe["augment"]["mix_chance"],
        "label_smoothing": recipe["loss"]["label_smoothing"],
        "num_classes": len(dataset.reader.class_to_idx),
    }


def loader_of(recipe: Recipe, split: str) -> Any:
    return create_loader(
        create_dataset("", recipe["data"][split]),
        batch_size=recipe["data"]["batch"],
        use_prefetcher=False,
        num_workers=0,
        persistent_workers=False,
        **view_options(recipe, training=split == "train"),
    )


def train(recipe: Recipe, _: argparse.Namespace) -> None:
    training, validation = loader_of(recipe, "train"), loader_of(recipe, "val")
    mixing = mixing_options(recipe, training.dataset)
    name = recipe["model"]["weights"].replace("hf://", "hf-hub:")
    model = timm.create_model(name, pretrained=True, num_classes=mixing["num_classes"])
    model.to(memory_format=torch.channels_last)
    settings = recipe["optimizer"]
    optimizer = create_optimizer_v2(
        model, settings["kind"], settings["lr"], settings["weight_decay"], layer_decay=settings["layer_decay"]
    )
    total = recipe["run"]["epochs"] * len(training)
    warmup = round(recipe["schedule"]["warmup_epochs"] * len(training))
    schedule = CosineLRScheduler(
        optimizer, total - warmup, warmup_t=warmup, warmup_prefix=True, t_in_epochs=False
    )
    average, mix = ModelEmaV3(model, decay=recipe["model"]["ema"]), Mixup(**mixing)
    for step, batch in zip(range(1, total + 1), endless(training), strict=False):
        schedule.step_update(step)
        images, targets = mix(*batch)
        SoftTargetCrossEntropy()(model(images), targets).backward()
        optimizer.step()
        optimizer.zero_grad()
        average.update(model)
    with torch.inference_mode():
        logits, labels = map(torch.cat, zip(*((average.module(x), y) for x, y in validation), strict=True))
    top1 = (logits.argmax(1) == labels).float().mean()
    loss = torch.nn.functional.cross_entropy(logits, labels, label_smoothing=mixing["label_smoothing"])
    say(**{"val/top1": float(top1), "val/loss": float(loss)})


def time_loader(recipe: Recipe, options: argparse.Namespace) -> None:
    """The part that timm's training script has the CPU do. It leaves erasing and normalising to the GPU."""
    dataset = create_dataset("", recipe["data"]["train"])
    dataset.transform = create_transform(use_prefetcher=True, **view_options(recipe, training=True))
    collate = FastCollateMixup(**mixing_options(recipe, dataset))
    batches = endless(
        torch.utils.data.DataLoader(
            dataset, recipe["data"]["batch"], True, collate_fn=collate, drop_last=True
        )
    )
    next(batches)
    start = time.perf_counter()
    samples = sum(len(next(batches)[1]) for _ in range(options.steps))
    say(samples_per_s=samples / (time.perf_counter() - start))


def time_average(recipe: Recipe, options: argparse.Namespace) -> None:
    model = timm.create_model(recipe["model"]["arch"])
    average = ModelEmaV3(model)
    average.update(model)
    start = time.perf_counter()
    for _ in range(options.steps):
        average.update(model)
    say(seconds=(time.perf_counter() - start) / options.steps)


def main() -> None:
    modes = {"train": train, "loader": time_loader, "average": time_average}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("run", type=Path, help="a run folder, or the run.toml in it")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--steps", type=int, default=40, help="batches or updates that are timed")
    options = parser.parse_args()

    recipe = read_recipe(options.run, options.set)
    if recipe["run"]["threads"] != "auto":
        torch.set_num_threads(recipe["run"]["threads"])
    timm.utils.random_seed(recipe["run"]["seed"])
    modes[options.mode](recipe, options)


if __name__ == "__main__":
    main()
