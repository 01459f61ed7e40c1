"""What it means for a disturbed run to have ended as an undisturbed one."""

import json
import re

from harness import Run, assert_same_tensors
from tensorboard_readers import PythonReader, RustReader, assert_agrees

# The settings name the run's own folder, and the checksum covers them.
OWN_METADATA = {"settings", "checksum"}

# The supervisor replaces a stage that crashes, so a crash would not show in the results. Ranks fail in order
# when one of them is killed.
CRASH = re.compile(
    r"killed by signal (?!9 )|exited with code|Sanitizer|runtime error|Assertion|(?<!trainer\.\d) failed \("
)


def scores(run: Run) -> list[dict]:
    """The rows of metrics.jsonl without what depends on the clock."""
    return [
        {tag: value for tag, value in row.items() if tag != "time" and not tag.startswith("perf/")}
        for row in run.metrics()
    ]


def choices(run: Run) -> dict:
    return json.loads((run.folder / "choices.json").read_text())["choices"]


def assert_same_checkpoint(run: Run, reference: Run, which: str | int) -> None:
    assert_same_tensors(run.tensors(which), reference.tensors(which))
    ours, theirs = run.metadata(which), reference.metadata(which)
    for key in (ours.keys() | theirs.keys()) - OWN_METADATA - {"choices"}:
        assert ours.get(key) == theirs.get(key), f"{key} of the checkpoint {which}"
    # Rank 0 learns of the other ranks' choices only when it starts, so it may know more after a restart.
    assert json.loads(ours["choices"]).items() <= choices(run).items()


def assert_same_outcome(run: Run, reference: Run) -> None:
    ours, theirs = scores(run), scores(reference)
    for row, expected in zip(ours, theirs, strict=False):
        assert row == expected, f"metrics.jsonl has\n{row}\nin place of\n{expected}"
    assert len(ours) == len(theirs) > 0, "rows of metrics.jsonl"
    assert choices(run) == choices(reference)
    assert_same_checkpoint(run, reference, "last")
    assert_same_checkpoint(run, reference, "best")
    assert list(run.folder.rglob("*.tmp")) == [], "unfinished files are left"


def assert_tensorboard_agrees(run: Run, reference: Run) -> None:
    """Both readers show the scalars of metrics.jsonl, and the reference's pictures and histograms, unless one
    of the runs has reported leaving some out while its logger was behind."""
    whole = not (has_dropped(run) or has_dropped(reference))
    with RustReader(run.folder) as rust:
        python, expected = PythonReader(run.folder), PythonReader(reference.folder)
        for reader in (python, rust):
            assert_agrees(reader.read(), run.folder)
            assert reader.read("hparams", reload=False), "the HParams tab has no settings"
        for plugin in ("images", "histograms"):
            ours, theirs = python.read(plugin, reload=False), expected.read(plugin)
            assert steps_of(rust.read(plugin, reload=False)) == steps_of(ours), plugin
            assert steps_of(ours) == steps_of(theirs) or not whole, plugin
            for tag, points in ours.items():
                wanted = dict(theirs.get(tag, []))
                assert [step for step, _ in points] == sorted(dict(points)), tag
                assert all(wanted.get(step, value) == value for step, value in points), tag


def has_dropped(run: Run) -> bool:
    counted = any(count for _, count in run.series("perf/dropped_summaries"))
    return counted or "were left out" in (run.folder / "logs" / "logger.log").read_text()


def steps_of(series: dict[str, list]) -> dict[str, list]:
    return {tag: [step for step, _ in points] for tag, points in series.items()}


def assert_no_crash(run: Run) -> None:
    for log in [*(job.log for job in run.jobs), *(run.folder / "logs").iterdir()]:
        for line in log.read_text(errors="replace").splitlines():
            assert not CRASH.search(line), f"{log}: {line}"
