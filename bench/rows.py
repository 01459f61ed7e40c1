"""The benchmarks. Each prepares its match and returns measures; a measure's two sides are run in turn."""

import itertools
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from contestants import Bench, Match, Process, Record, Settings, on_one_core
from measures import ENDLESS, HOARDING, WARM_UP_STEPS, Line, Measure, fast_precisions
from networks import NETWORK_ROWS
from places import distant_bucket, write_shards

TIMED_STEPS = 4
ROUND_TRIP_SECONDS = 0.03
TUNING_STEPS = 12

# DeiT's, and what turns them off again.
AUGMENTATIONS = {
    "data.interpolation": "bicubic",
    "augment.policy": "rand",
    "augment.policy_magnitude": 27,
    "augment.policy_chance": 0.5,
    "augment.erase": 0.25,
    "augment.erase_fill": "noise",
    "augment.mixup": 0.8,
    "augment.cutmix": 1,
}
PLAIN = {"augment.policy": "none", "augment.erase": 0, "augment.mixup": 0, "augment.cutmix": 0}
FINE_TUNING = {
    "run.epochs": 6,
    "run.precision": "fp32",
    "data.size": 64,
    "augment.crop_area": [0.35, 1],
    "model.weights": "hf://timm/resnet18.a1_in1k",
    "model.ema": 0.95,
    "loss.label_smoothing": 0.1,
    "optimizer.kind": "adamw",
    "optimizer.lr": 0.003,
    "optimizer.weight_decay": 0.05,
    "optimizer.decay_norm_bias": False,
    "optimizer.layer_decay": 0.85,
    "validate.every_epochs": 0,
}


def pace(process: Process, steps: int) -> float:
    """Steps a second, after the warm-up."""
    with process:
        last, first = process.wait_for_step(WARM_UP_STEPS + steps), process.wait_for_step(WARM_UP_STEPS)
    return float((last["step"] - first["step"]) / (last["time"] - first["time"]))


def fastest(candidates: list[list[Any]], speed: Callable[[list[Any]], float]) -> list[Any]:
    if len(candidates) == 1:
        return candidates[0]
    speeds = [speed(words) for words in candidates]
    for words, result in zip(candidates, speeds, strict=True):
        print(f"  tuning the peer: {result:.3g} with", *words, file=sys.stderr)
    return candidates[speeds.index(max(speeds))]


def compiled_if_faster(match: Match, words: list[Any], speed: Callable[[list[Any]], float]) -> list[Any]:
    return fastest([words, [*words, "--compile"]], speed) if match.bench.try_compile else words


def tune_peer(match: Match) -> list[Any]:
    """Tries precisions, then worker counts, then torch.compile, keeping the best of each."""

    def speed(words: list[Any]) -> float:
        return pace(match.peer("train", "--set", "log.every_steps=1", *words, **HOARDING), TUNING_STEPS)

    cores = len(os.sched_getaffinity(0))
    best = fastest([["--precision", name] for name in fast_precisions()], speed)
    best = fastest([[*best, "--workers", count] for count in sorted({0, 1, cores // 2, cores})], speed)
    return compiled_if_faster(match, best, speed)


def describe(words: list[Any]) -> str:
    return "PyTorch with `" + " ".join(map(str, words)) + "`"


def end_to_end(bench: Bench) -> Iterator[Measure]:
    match = Match(bench, {})
    tuned = tune_peer(match)

    def whole_run(process: Process, tag: str) -> list[float]:
        records = process.finish()
        return [time.time() - process.started, [record[tag] for record in records if tag in record][-1]]

    def peer() -> list[float]:
        match.checkpoint.unlink(missing_ok=True)
        return whole_run(match.peer("train", *tuned, "--checkpoint", match.checkpoint, **HOARDING), "top1")

    lines = [Line("end to end, examples/classify.toml (s)"), Line("its final top-1", higher_is_better=True)]
    yield Measure(lines, lambda: whole_run(match.ours(), "val/top1"), peer, describe(tuned))


def restart(bench: Bench) -> Iterator[Measure]:
    match = Match(bench, ENDLESS)
    # With no workers to start, PyTorch reaches its first step soonest.
    resume = ["--workers", 0, "--checkpoint", match.checkpoint]
    match.peer("train", *resume, "--stop-at", WARM_UP_STEPS).finish()

    def ours() -> list[float]:
        with match.ours() as run:
            run.wait_for_step(WARM_UP_STEPS + TIMED_STEPS)
            trainer = next(stage for stage in match.ask("status")["stages"] if stage["name"] == "trainer.0")
            os.kill(trainer["pid"], signal.SIGKILL)
            killed = time.time()
            # A new trainer may log the restored step again, with no time spent on it. That does not count.
            row = run.wait_for(lambda row: row["time"] > killed and row.get("perf/step_ms", 0) > 0)
            return [row["time"] - killed]

    def peer() -> list[float]:
        with match.peer("train", *resume) as script:
            return [script.wait_for_step(1)["time"] - script.started]

    yield Measure([Line("kill -9 to the next finished step, ResNet-18 (s)")], ours, peer)


def stall(bench: Bench) -> Iterator[Measure]:
    """The first two checkpoints of each side touch fresh memory and are left out."""
    every, kept = 2, range(3, 8)
    match = Match(bench, ENDLESS | {"checkpoint.every_steps": every})

    def median_of(process: Process, find: Callable[[int], Callable[[Record], bool]], tag: str) -> list[float]:
        with process:
            return [statistics.median(process.wait_for(find(every * count))[tag] for count in kept)]

    def ours() -> list[float]:
        # A row tells of the latest snapshot before it.
        return median_of(match.ours(), lambda step: lambda row: row["step"] > step, "perf/snapshot_ms")

    def peer() -> list[float]:
        match.checkpoint.unlink(missing_ok=True)
        script = match.peer("train", "--checkpoint", match.checkpoint)
        return median_of(script, lambda step: lambda record: record.get("saved") == step, "save_ms")

    yield Measure([Line("stall for a checkpoint, ResNet-18 (ms)")], ours, peer)


def ranks(bench: Bench) -> Iterator[Measure]:
    share = int(bench.overrides.get("data.batch", 32))
    match = Match(bench, ENDLESS | {"run.threads": 1, "data.threads": 1, "run.precision": "fp32"})

    def ours(count: int) -> float:
        run = match.ours("--set", f"run.ranks={count}", "--set", f"data.batch={count * share}")
        return count * share * pace(run, 2 * TIMED_STEPS)

    def peer(count: int) -> float:
        meeting = match.folder / f"meeting-{time.time_ns()}"
        words = ["--threads", 1, "--set", f"data.batch={count * share}", "--rendezvous", f"file://{meeting}"]
        words += ["--warm-up", WARM_UP_STEPS, "--steps", 2 * TIMED_STEPS]
        scripts = [
            match.peer("step", *words, RANK=str(rank), WORLD_SIZE=str(count), GLOO_SOCKET_IFNAME="lo")
            for rank in range(count)
        ]
        with scripts[-1]:
            return float(scripts[0].finish()[-1]["samples_per_s"])

    def scaling(speed: Callable[[int], float]) -> list[float]:
        one, two = speed(1), speed(2)
        return [one, two, two / one]

    titles = [
        "one one-thread rank, ResNet-18 (samples/s)",
        "two such ranks (samples/s)",
        "two ranks over one",
    ]
    note = "Millrace's ranks share their cores with its loader; DistributedDataParallel has none"
    yield Measure(
        [Line(title, higher_is_better=True) for title in titles],
        partial(scaling, ours),
        partial(scaling, peer),
        note,
    )


def step_measure(
    match: Match, title: str, precision: str, speed: Callable[[list[Any]], float], options: list[str]
) -> Measure:
    """Our whole step, against the peer's whole step and against its convolutions alone."""
    titles = [f"training step, {title}, {precision} (samples/s)", "the same, against the convolutions alone"]
    lines = [Line(title, higher_is_better=True) for title in titles]

    def ours(launch: Path | None = None) -> list[float]:
        return [match.ask("bench", launch)["trainer_samples_per_s"]] * 2

    if match.bench.beside:
        return Measure(lines[:1], ours, partial(ours, match.bench.beside), "")
    eager: list[Any] = ["--precision", precision]
    for option in options:
        eager = fastest([eager, [*eager, option]], speed)
    tuned = compiled_if_faster(match, eager, speed)
    return Measure(lines, ours, lambda: [speed(tuned), speed([*eager, "--convolutions"])], describe(tuned))


def step(arch: str, bench: Bench) -> Iterator[Measure]:
    for precision in fast_precisions():
        match = Match(bench, {"model.arch": arch, "data.size": 128, "run.precision": precision})
        speed = partial(match.step_speed, WARM_UP_STEPS, TIMED_STEPS)
        yield step_measure(match, f"{arch}, 128 px", precision, speed, [])


def twin_step(example: str, bench: Bench) -> Iterator[Measure]:
    for precision in fast_precisions():
        match = Match(bench, {"run.precision": precision, "model.weights": ""}, example)
        speed = partial(match.step_speed, WARM_UP_STEPS, TUNING_STEPS)
        yield step_measure(match, f"examples/{example}.toml", precision, speed, ["--channels-first"])


def loader_match(bench: Bench, settings: Settings) -> Match:
    """The model only has to be cheap, as it takes no part."""
    data = {"data.train": bench.photos, "data.val": bench.photos, "data.size": 224, "data.threads": 1}
    return Match(bench, data | {"model.arch": "resnet_small", "model.width": 2} | settings)


def loader(cache: str, bench: Bench) -> Iterator[Measure]:
    match = loader_match(bench, {"data.cache": cache})

    def ours() -> list[float]:
        with on_one_core():
            return [match.ask("bench")["loader_samples_per_s"]]

    def peer() -> list[float]:
        with on_one_core():
            return [match.peer_speed("loader", "--set", "data.cache=off", "--workers", 0, "--steps", 40)]

    source = "no cache" if cache == "off" else "from the decoded cache"
    note = "" if cache == "off" else "torchvision.io decodes every time"
    line = Line(f"loader on one core, 224 px crops, {source} (samples/s)", higher_is_better=True)
    yield Measure([line], ours, peer, note)


def shards(bench: Bench) -> Iterator[Measure]:
    match = loader_match(bench, {"data.cache": "off"})
    names = write_shards(bench.photos, match.folder / "site/bucket")
    local = f"{match.folder}/site/bucket/{names}"

    def speed(data: object, disk_cache: str = "off") -> float:
        settings = {"data.train": data, "data.val": data, "data.disk_cache": disk_cache}
        with on_one_core():
            return float(match.ask("bench", settings=settings)["loader_samples_per_s"])

    def library(*words: str) -> float:
        with on_one_core():
            return match.peer_speed(
                "shards", "--set", f"data.train={local}", "--workers", 0, "--steps", 40, *words
            )

    def far(disk_cache: str) -> list[float]:
        with distant_bucket(match.folder / "site", ROUND_TRIP_SECONDS):
            return [speed(f"s3://bucket/{names}", disk_cache)]

    def lines(*titles: str) -> list[Line]:
        return [Line(f"loader on one core, {title} (samples/s)", higher_is_better=True) for title in titles]

    yield Measure(
        lines(
            "local shards against its loose files",
            "local shards against webdataset",
            "local shards against webdataset decoding with torchvision.io",
        ),
        lambda: [speed(local)] * 3,
        lambda: [speed(bench.photos), library("--pillow"), library()],
    )
    away = f"a bucket {ROUND_TRIP_SECONDS * 1000:.0f} ms away against its local shards"
    yield Measure(
        lines(f"{away}, with a request for each sample", f"{away}, through the cache on disk"),
        lambda: far("off") + far("auto"),
        lambda: [speed(local)] * 2,
    )


def augmenting_loader(bench: Bench) -> Iterator[Measure]:
    match = loader_match(bench, AUGMENTATIONS | {"data.cache": "off"})

    def ours() -> list[float]:
        with on_one_core():
            full, plain = (match.ask("bench", None, keys)["loader_samples_per_s"] for keys in ({}, PLAIN))
        return [full, full / plain]

    def peer() -> list[float]:
        off = ["--set", "augment.policy_count=0", "--set", "augment.mix_chance=0"]
        with on_one_core():
            full, plain = (match.timm("loader", *words)["samples_per_s"] for words in ([], off))
        return [full, full / plain]

    titles = [
        "loader on one core, 224 px, RandAugment, mixing and erasing (samples/s)",
        "the same over its rate without those three",
    ]
    note = "timm, without the erasing and normalising that it leaves to a GPU; no cache"
    yield Measure([Line(title, higher_is_better=True) for title in titles], ours, peer, note)


def average(bench: Bench) -> Iterator[Measure]:
    """The cost is far below a step's own noise, so it is taken from steps with next to no pixels."""
    match = Match(bench, {"model.arch": "resnet50", "data.size": 128})
    batch = int(bench.overrides.get("data.batch", 32))

    def seconds(samples: int, settings: Settings) -> float:
        speed = match.ask("bench", None, settings | {"data.batch": samples})["trainer_samples_per_s"]
        return samples / float(speed)

    def ours() -> list[float]:
        averaged, plain = (seconds(2, {"data.size": 8, "model.ema": decay}) for decay in (0.999, 0))
        return [100 * (averaged - plain) / seconds(batch, {})]

    def peer() -> list[float]:
        speed = match.step_speed(WARM_UP_STEPS, TIMED_STEPS, ["--precision", fast_precisions()[-1]])
        return [100 * match.timm("average")["seconds"] * speed / batch]

    yield Measure([Line("averaging, of a ResNet-50 step at 128 px (%)")], ours, peer, "timm's ModelEmaV3")


def whole_recipe(bench: Bench) -> Iterator[Measure]:
    match = Match(bench, AUGMENTATIONS | FINE_TUNING)
    our_seeds, their_seeds = itertools.count(), itertools.count()

    def scores(record: Record) -> list[float]:
        return [record["val/top1"], record["val/loss"]]

    yield Measure(
        [Line("top-1 after the whole recipe, ResNet-18", higher_is_better=True), Line("its validation loss")],
        lambda: scores(match.ours("--set", f"run.seed={next(our_seeds)}").finish()[-1]),
        lambda: scores(match.timm("train", "--set", f"run.seed={next(their_seeds)}")),
        "timm's pipeline; each round has another seed",
    )


def start_and_memory(bench: Bench) -> Iterator[Measure]:
    match = Match(bench, ENDLESS | {"data.cache": "off"})

    def observe(process: Process) -> list[float]:
        with process:
            first = process.wait_for_step(1)["time"] - process.started
            sizes = []
            for count in range(2, 2 + TUNING_STEPS):
                process.wait_for_step(count)
                sizes.append(process.memory_mb())
            return [first, max(sizes)]

    yield Measure(
        [Line("launch to the first finished step, ResNet-18 (s)"), Line("memory of all processes, PSS (MB)")],
        lambda: observe(match.ours()),
        lambda: observe(match.peer("train", "--workers", 0)),
        "no decoded cache; PyTorch has no workers, which is its quickest start and least memory",
    )


ROWS: dict[str, Callable[[Bench], Iterator[Measure]]] = {
    **NETWORK_ROWS,
    "end-to-end": end_to_end,
    "restart": restart,
    "stall": stall,
    "ranks": ranks,
    "step-resnet18": partial(step, "resnet18"),
    "step-resnet50": partial(step, "resnet50"),
    "step-mobilenet": partial(step, "mobilenet_v2"),
    "step-detect": partial(twin_step, "detect"),
    "step-detect-fpn": partial(twin_step, "detect-fpn"),
    "step-semantic": partial(twin_step, "semantic"),
    "step-compress": partial(twin_step, "compress"),
    "step-segment": partial(twin_step, "segment"),
    "step-contrast": partial(twin_step, "contrast"),
    "loader": partial(loader, "off"),
    "loader-cached": partial(loader, "auto"),
    "shards": shards,
    "loader-recipe": augmenting_loader,
    "average": average,
    "recipe": whole_recipe,
    "start": start_and_memory,
}
