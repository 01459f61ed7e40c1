"""`launch compare`, the best score in `launch status`, and TensorBoard's HParams tab."""

import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from harness import FORMATS, Run, launch, on_a_terminal, wait_for

SETTINGS = {
    "still": {"optimizer.lr": 0, "run.steps": None, "run.epochs": 2},
    "brisk": {"optimizer.lr": 0.02, "model.freeze": ["conv1.*"]},
    "slow": {"optimizer.lr": 0.001, "optimizer.nesterov": True},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, splits) -> dict[str, Run]:
    root = tmp_path_factory.mktemp("compared")
    made = {
        name: Run(root, name, splits | own | {"checkpoint.best": "val/loss"})
        for name, own in SETTINGS.items()
    }
    for run in made.values():
        run.train("--stop-at", 18)
    return made


def best_of(run: Run) -> tuple[int, float]:
    return min(run.series("val/loss"), key=lambda point: point[1])


def test_json_has_each_run_s_best_and_what_differs(runs):
    rows = json.loads(
        launch("compare", runs["still"].file, runs["brisk"].folder, runs["slow"].folder, "--json").stdout
    )
    assert [Path(row["run"]) for row in rows] == [run.folder for run in runs.values()]
    assert [(row["best_step"], row["best"]) for row in rows] == [best_of(run) for run in runs.values()]
    assert [(row["best_tag"], row["state"], row["step"]) for row in rows[:2]] == [
        ("val/loss", "finished", 12),
        ("val/loss", "stopped", 18),
    ]
    assert rows[1]["settings"] == {
        "run.epochs": None,
        "run.steps": 20,
        "model.freeze": ["conv1.*"],
        "optimizer.lr": 0.02,
        "optimizer.nesterov": False,
    }


def test_the_table_puts_the_best_first_and_fits_the_terminal(runs, monkeypatch):
    monkeypatch.chdir(runs["slow"].file.parent)
    header, *lines = launch("compare", "runs").stdout.splitlines()
    assert re.split(" {2,}", header)[:4] == ["run", "val/loss", "at step", "state"]
    ranked = sorted(runs, key=lambda name: best_of(runs[name])[1])
    assert [line.split()[:2] for line in lines] == [
        [f"runs/{n}", f"{best_of(runs[n])[1]:.4f}"] for n in ranked
    ]
    assert lines[ranked.index("slow")][header.index("optimizer.lr") :].split() == ["0.001", "true"]

    narrow = on_a_terminal(50, "compare", "runs")
    assert max(map(len, narrow.splitlines())) <= 50 and "optimizer.lr=0.001" in narrow


def test_runs_that_cannot_be_ranked_together(runs, trained, tmp_path):
    lines = launch("compare", trained.folder, FORMATS / "run-1", runs["slow"].folder).stdout.splitlines()
    assert [line.split()[1:3][-1] for line in lines[1:3]] == ["val/top1", "val/loss"]
    assert lines[3].split()[1] == "-"
    assert "holds neither a run.toml nor runs" in launch("compare", tmp_path, expect=2).stderr
    assert (
        "has not been started"
        in launch("compare", Run(tmp_path, "new", runs["slow"].settings).file, expect=2).stderr
    )


def test_status_shows_the_best_score(runs, run):
    step, score = best_of(runs["slow"])
    assert f"The best val/loss is {score:.4f}, at step {step}." in runs["slow"].command("status").stdout
    status = runs["slow"].status()
    assert (status["best"], status["best_tag"], status["best_step"]) == (score, "val/loss", step)
    run.train("--stop-at", 1)
    assert run.status()["best"] is None and "best" not in run.command("status").stdout.partition("\n")[2]


@pytest.mark.parametrize("fast", ["true", "false"])
def test_tensorboard_s_hparams_tab_has_the_settings_beside_the_scores(runs, tmp_path, fast):
    def post(route: str, request: dict) -> dict:
        url, kind = f"{address}/data/plugin/hparams/{route}", {"Content-Type": "application/json"}
        with opener.open(urllib.request.Request(url, json.dumps(request).encode(), kind)) as reply:
            return json.load(reply)

    def sessions() -> dict | None:
        request = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 9}
        groups = {group["name"]: group for group in post("session_groups", request)["sessionGroups"]}
        scored = [
            g for g in groups.values() if any(v["name"]["tag"] == "val/loss" for v in g["metricValues"])
        ]
        return groups if len(scored) == len(runs) else None

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", runs["slow"].folder.parent]
    command += ["--host", "127.0.0.1", "--port", "0", "--load_fast", fast]
    log = tmp_path / "log"
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as server:
        try:
            address = wait_for(lambda: re.search(r"(http://127\S+)/ ", log.read_text()), "TensorBoard")[1]
            groups = wait_for(sessions, "its sessions")
            columns = {info["name"]: info for info in post("experiment", {})["hparamInfos"]}
        finally:
            server.terminate()
    for name, run in runs.items():
        hparams = groups[name]["hparams"]
        assert (hparams["optimizer.lr"], hparams["model.arch"]) == (
            SETTINGS[name]["optimizer.lr"],
            "resnet_small",
        )
        assert hparams["optimizer.nesterov"] is (name == "slow") and "run.dir" not in hparams
        scores = {value["name"]["tag"]: value["value"] for value in groups[name]["metricValues"]}
        assert scores["val/loss"] == pytest.approx(run.series("val/loss")[-1][1])
    assert groups["brisk"]["hparams"]["model.freeze"] == '["conv1.*"]'
    assert columns["optimizer.lr"]["type"] == "DATA_TYPE_FLOAT64"
    assert columns["optimizer.lr"]["differs"] and not columns["model.arch"]["differs"]
