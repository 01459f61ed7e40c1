"""Names from the user's data stay text: in the terminal, the logs, JSON, CSV and TensorBoard."""

import csv
import json
import os
import re
import shlex
import shutil

import pytest
from harness import Run, launch, make_class_folders
from tensorboard_readers import PythonReader, RustReader

TITLE = "\x1b]0;title\x07"
NAMES = sorted([f"{TITLE}\x9b2J\u202e", "=1+1", 'a "b", c;\nline', "<b>猫 %s%n```"])
STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e\ufffd]")


@pytest.fixture(scope="module")
def trained(tmp_path_factory) -> tuple[Run, str]:
    root = tmp_path_factory.mktemp("names") / "home\x9b2J\u202e"
    data = make_class_folders(root / "data", 3, classes=dict.fromkeys(NAMES, (90, 90, 90)))
    (data / "=1+1" / os.fsdecode(b"empty\xe9\r\nforged.jpg")).touch()
    run = Run(root, "run", {"data.train": data, "data.val": data, "run.steps": 2})
    done = run.train()
    return run, done.stdout + done.stderr


def test_no_name_steers_the_terminal_or_starts_a_line(trained):
    run, said = trained
    root = run.file.parent
    for words in (
        *[(command, run.file) for command in ("check", "compare", "eval", "status", "stop", "tail")],
        ("report", run.file, "--out", root / "report.html"),
        ("sweep", run.file, "--try", "run.seed=1", "--out", root / "sweep"),
        ("export", run.file, root / "weights.safetensors"),
        ("init", "classify", root / "new", "--data", root / "data"),
    ):
        done = launch(*words)
        said += done.stdout + done.stderr
    said += launch("check", root / "absent.toml", expect=2).stderr + launch(f"--{TITLE}", expect=2).stderr
    said += "".join(log.read_text(errors="replace") for log in (run.folder / "logs").iterdir())
    assert STEERING.findall(said) == []
    assert not re.search("^(line|forged)", said, re.MULTILINE)
    assert r"empty\xe9\x0d\x0aforged.jpg" in said
    assert "<b>猫 %s%n```" in said


def test_json_and_tensorboard_have_the_exact_names(trained):
    run, _ = trained
    assert json.loads(run.metadata()["classes"]) == NAMES
    ((score, by_class),) = run.ask("eval")["by_class"].items()
    assert list(by_class) == NAMES
    for reader in (PythonReader, RustReader):
        with reader(run.folder) as board:
            assert {f"val_class/{score}/{name}" for name in NAMES} < board.read().keys()


def test_a_spreadsheet_would_run_no_cell(trained, tmp_path):
    run, _ = trained
    run.command("predict", run.file.parent / "data", "--out", tmp_path)
    with (tmp_path / "predictions.csv").open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert [len(row) for row in rows] == [len(header)] * 12
    assert {cell for row in rows for cell in row} >= {"'=1+1", *NAMES} - {"=1+1"}
    assert not any(cell.startswith(("=", "+", "@")) for row in rows for cell in row)


def test_a_file_name_that_is_not_utf8_is_escaped_in_the_table(trained, dataset, tmp_path):
    shutil.copy(dataset / "val/red/000.jpg", tmp_path / os.fsdecode(b"caf\xe9 \xc3\xa9.jpg"))
    trained[0].command("predict", tmp_path, "--out", tmp_path)
    assert "/caf\\xe9 é.jpg," in (tmp_path / "predictions.csv").read_text(encoding="utf-8")


def test_the_command_that_init_suggests_can_be_pasted(tmp_path, dataset):
    said = launch("init", "classify", "it's $HOME", "--data", dataset, cwd=tmp_path).stdout
    assert shlex.split(said.rpartition("then ")[2]) == ["launch", "it's $HOME/run.toml"]
