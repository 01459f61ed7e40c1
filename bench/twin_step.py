"""Times the training step of a task's twin (see twins/), on one batch that is already on the device."""

import argparse
import importlib
import tomllib
from pathlib import Path

import torch
from peer import optimizer_of, say
from timing import RATE_FACTOR, add_timing_options, prepare_torch, steps_per_second

LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path, help="the run.toml in a run folder")
    parser.add_argument("--twin", required=True, help="the name of the example")
    parser.add_argument("--classes", type=int, default=0)
    add_timing_options(parser)
    options = parser.parse_args()

    recipe = tomllib.loads(options.recipe.read_text())
    prepare_torch(recipe["run"]["seed"], options)
    twins = importlib.import_module(f"twins.{options.twin.replace('-', '_')}")
    model = twins.Twin(recipe, options.classes).to(options.device)
    for parameter in [] if options.channels_first else model.parameters():
        parameter.data = parameter.data.to(memory_format=LAYOUTS.get(parameter.dim(), torch.preserve_format))
    network = torch.compile(model) if options.compile else model
    optimizer = optimizer_of(recipe["optimizer"], model)
    for group in optimizer.param_groups:
        group["lr"] *= RATE_FACTOR
    samples = recipe["data"]["batch"]
    with torch.device(options.device):
        batch = twins.random_batch(recipe, options.classes, samples)

    def step() -> None:
        with torch.autocast(options.device, torch.bfloat16, enabled=options.precision == "bf16"):
            loss = network(batch)
        loss.backward()
        if recipe["optimizer"]["clip_norm"]:
            torch.nn.utils.clip_grad_norm_(model.parameters(), recipe["optimizer"]["clip_norm"])
        optimizer.step()
        optimizer.zero_grad()

    say(samples_per_s=samples * steps_per_second(step, options))


if __name__ == "__main__":
    main()
