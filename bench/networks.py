"""The rows of whole networks, built in or imported, each against PyTorch's best way to train it."""

import json
import statistics
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from contestants import ROOT, Bench, Match, Process, Record, Settings
from measures import ENDLESS, HOARDING, WARM_UP_STEPS, Line, Measure, fast_precisions

LEAST_STEPS = 3
LEAST_SECONDS = 1.0

# Millrace is given its own choice of precision, and does not learn fast enough to diverge.
UNTUNED = ENDLESS | {"run.precision": "auto", "optimizer.lr": 1e-5}
TRANSFORMER = {"data.size": 224, "optimizer.kind": "adamw"}
BACKBONE = json.dumps(["patch_embed.*", "cls_token", "pos_embed", "blocks.*", "norm.*"])
BUILT_IN: dict[str, Settings] = {
    "resnet18": {"data.size": 128},
    "resnet50": {"data.size": 128},
    "mobilenet_v2": {"data.size": 128},
    "mobilenet_v3_large": {"data.size": 128},
    "efficientnet_b0": {"data.size": 128},
    "convnext_tiny": {"data.size": 128},
    "vit_small": TRANSFORMER,
    "dinov2_small": TRANSFORMER | {"model.freeze": BACKBONE},
}
# The families that are built in too.
DROPPING = {"model.dropout": 0.1, "model.stochastic_depth": 0.1}
NAMESAKES: dict[str, Settings] = {
    "torchvision:resnet18": {"model.arch": "resnet18"},
    "torchvision:resnext50_32x4d": {"model.arch": "resnext50_32x4d"},
    "torchvision:mobilenet_v2": {"model.arch": "mobilenet_v2"},
    "torchvision:efficientnet_b0": {"model.arch": "efficientnet_b0"},
    "torchvision:convnext_tiny": {"model.arch": "convnext_tiny", "model.stochastic_depth": 0.1},
    "timm:vit_tiny_patch16_224": {"model.arch": "vit_tiny"} | DROPPING,
    "timm:vit_small_patch14_dinov2": {"model.arch": "dinov2_small"} | DROPPING,
}
FAMILY_BATCH = 8


class Peer:
    """Its first turn tries each way, and later turns repeat the fastest."""

    def __init__(self, match: Match, *words: str) -> None:
        self.match, self.words, self.variables = match, words, HOARDING
        self.classes = match.count_classes()
        precisions = fast_precisions()[::-1]
        self.ways = [*precisions, f"{precisions[0]} channels-first"]
        if match.bench.try_compile:
            self.ways += [f"{precision} compile" for precision in precisions]

    def timed(self, ways: list[str]) -> list[Record]:
        script = [self.match.bench.python, ROOT / "bench/network_peer.py", self.match.recipe, *ways]
        words = [*script, "--classes", self.classes, *self.words]
        return Process(words, self.match.folder, None, **self.variables).finish()

    def survivors(self) -> Iterator[Record]:
        for way in self.ways:
            try:
                yield from self.timed([way])
            except RuntimeError as error:
                print(f"  leaving out the peer's {way}: {error}", file=sys.stderr)

    def best(self) -> Record:
        try:
            records = self.timed(self.ways)
        except RuntimeError:  # PyTorch crashes on some networks in some ways
            if not (records := list(self.survivors())):
                raise
        if len(records) > 1:
            speeds = (f"{record['samples_per_s']:.3g} with {record['way']}" for record in records)
            print("  tuning the peer:", ", ".join(speeds), file=sys.stderr)
        best = max(records, key=lambda record: float(record["samples_per_s"]))
        self.ways = [best["way"]]
        return best

    def speed(self) -> list[float]:
        return [self.best()["samples_per_s"]]


def speed_line(title: str) -> list[Line]:
    return [Line(f"{title} (samples/s)", higher_is_better=True)]


def built_in(arch: str, bench: Bench) -> Iterator[Measure]:
    match = Match(bench, UNTUNED | {"model.arch": arch} | BUILT_IN[arch])
    lines = speed_line(f"training step, {arch}, {BUILT_IN[arch]['data.size']} px")
    yield Measure(lines, lambda: [match.ask("bench")["trainer_samples_per_s"]], Peer(match).speed)


def memory(bench: Bench) -> Iterator[Measure]:
    match = Match(bench, UNTUNED | TRANSFORMER | {"model.arch": "vit_small", "data.cache": "off"})
    peer = Peer(match)
    peer.ways, peer.variables = fast_precisions()[-1:], {}

    def ours() -> list[float]:
        with match.ours() as run:
            run.wait_for_step(WARM_UP_STEPS + LEAST_STEPS)
            return [run.memory_mb()]

    note = "all of a run's processes, against a script that has no loader"
    yield Measure([Line("peak memory, vit_small (MB)")], ours, lambda: [peer.best()["peak_mb"]], note)


# ---- Imported networks ----


def wanted(bench: Bench, family: str) -> bool:
    return any(fnmatchcase(family, pattern) for pattern in bench.families)


def network_file(bench: Bench, family: str) -> Path:
    file = bench.imported / f"{family.replace(':', '-')}.safetensors"
    if not file.exists():
        bench.imported.mkdir(exist_ok=True)
        words = [bench.python, ROOT / "bench/import_family.py", family, file]
        Process(words, bench.work, PYTHONPATH=str(ROOT / "python")).finish()
    return file


def family_match(bench: Bench, family: str, model: Settings | None = None) -> Match:
    from safetensors import safe_open
    from twins.families import side_of

    file = network_file(bench, family)
    with safe_open(file, "pt") as opened:
        classifies = json.loads(opened.metadata()["network"])["gives"] == "logits"
    settings = UNTUNED | {"data.size": side_of(family), "data.batch": FAMILY_BATCH}
    settings |= model or {"model.network": file}
    if classifies:
        return Match(bench, settings)
    plain = {"data.short_side": side_of(family), "model.weights": "", "loss.dice_weight": 0}
    return Match(bench, settings | plain, "semantic")


def run_speed(match: Match) -> list[float]:
    """Of a real run, with its loader and its logger, which takes less time to measure than `launch bench`."""
    with match.ours() as run:
        first = run.wait_for_step(WARM_UP_STEPS)
        steps, end = first["step"] + LEAST_STEPS, first["time"] + LEAST_SECONDS
        last = run.wait_for(lambda row: row["step"] >= steps and row["time"] >= end)
    batch = int(match.bench.overrides.get("data.batch", FAMILY_BATCH))
    return [batch * (last["step"] - first["step"]) / (last["time"] - first["time"])]


def noting(side: Callable[[], list[float]], speeds: list[float]) -> Callable[[], list[float]]:
    def turn() -> list[float]:
        speeds.extend(side())
        return speeds[-1:]

    return turn


def all_families(bench: Bench) -> Iterator[Measure]:
    from twins.families import FAMILIES

    speeds: dict[str, tuple[list[float], list[float]]] = {}
    for family in filter(partial(wanted, bench), FAMILIES):
        match = family_match(bench, family)
        ours, theirs = speeds[family] = [], []
        peer = Peer(match, "--family", family)
        yield Measure(speed_line(family), noting(partial(run_speed, match), ours), noting(peer.speed, theirs))
        match.discard()

    def summary(side: int) -> Callable[[], list[float]]:
        means = map(statistics.geometric_mean, zip(*(both[side] for both in speeds.values()), strict=True))
        rounds = zip(means, speeds[worst][side], strict=True)
        return lambda: list(next(rounds))

    worst = min(speeds, key=lambda family: sum(speeds[family][0]) / sum(speeds[family][1]))
    lines = speed_line(f"the geometric mean of those {len(speeds)}") + speed_line(f"the worst, {worst}")
    yield Measure(lines, summary(0), summary(1))


def namesakes(bench: Bench) -> Iterator[Measure]:
    for family in filter(partial(wanted, bench), NAMESAKES):
        sides = [
            partial(run_speed, family_match(bench, family, model)) for model in (None, NAMESAKES[family])
        ]
        yield Measure(speed_line(f"{family}, against the same built in"), sides[0], sides[1])


NETWORK_ROWS: dict[str, Callable[[Bench], Iterator[Measure]]] = {
    **{arch: partial(built_in, arch) for arch in BUILT_IN},
    "memory": memory,
    "families": all_families,
    "imported": namesakes,
}
