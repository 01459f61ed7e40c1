"""Times a network's training step in PyTorch in each of several ways, and prints a JSON object for each.

A way is a precision and any of `channels-first` and `compile`, such as "bf16 compile".
"""

import argparse
import copy
import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peer import Learner, model_of, read_recipe, say
from timing import RATE_FACTOR
from torch import Tensor, nn
from torch.nn import functional
from twins import families, spread

AUXILIARY_HEADS = ("aux_classifier", "aux1", "aux2", "AuxLogits")
LEAST_STEPS = 2
LEAST_SECONDS = 1.0
HOPELESS = 1.5  # times the best step so far


class MainOutput(nn.Module):
    """What an import keeps of a module: no auxiliary head, and logits for the image or for each pixel."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        for head in AUXILIARY_HEADS:
            if hasattr(module, head):
                setattr(module, head, None)

    def forward(self, images: Tensor) -> Tensor:
        logits = families.main_output(self.module(images))
        if logits.shape[2:] in ((), images.shape[2:]):
            return logits
        return functional.interpolate(logits, images.shape[2:], mode="bilinear")


def step_seconds(step: Callable[[], object], best: float) -> float:
    """After two steps that warm up. A way that is far behind by then is not timed further."""
    for _ in range(2):
        start = time.perf_counter()
        step()
    if (seconds := time.perf_counter() - start) > HOPELESS * best:
        return seconds
    start, steps = time.perf_counter(), 0
    while steps < LEAST_STEPS or time.perf_counter() - start < LEAST_SECONDS:
        step()
        steps += 1
    return (time.perf_counter() - start) / steps


def options_of(way: str) -> argparse.Namespace:
    precision, *words = way.split()
    flags: dict[str, Any] = {"compile": "compile" in words, "channels_first": "channels-first" in words}
    return argparse.Namespace(device="cpu", precision=precision, **flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path, help="the run.toml in a run folder")
    parser.add_argument("ways", nargs="+")
    parser.add_argument("--classes", type=int, required=True)
    parser.add_argument("--family", choices=families.FAMILIES, help="in the place of model.arch")
    options = parser.parse_args()

    recipe = read_recipe(options.recipe, [])
    torch.manual_seed(recipe["run"]["seed"])
    model = (
        MainOutput(families.build(options.family)) if options.family else model_of(recipe, options.classes)
    )
    samples, size = recipe["data"]["batch"], spread(recipe["data"]["size"], 2)
    labels = (samples, *size) if recipe["run"]["task"] == "semantic" else (samples,)
    batch = torch.randint(256, (samples, *size, 3), dtype=torch.uint8), torch.randint(options.classes, labels)
    best = float("inf")
    for way in options.ways:
        own = model if way is options.ways[-1] else copy.deepcopy(model)
        learner = Learner(recipe, own.train(), options_of(way))
        seconds = step_seconds(partial(learner.step, batch, RATE_FACTOR), best)
        best = min(best, seconds)
        peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        say(way=way, samples_per_s=samples / seconds, peak_mb=peak_kib * 1024 / 1e6)


if __name__ == "__main__":
    main()
