"""`launch report` in a real browser, and the CSV file of `launch eval`."""

import base64
import csv
import io
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from browser import chromium
from harness import CLASSES, ENDLESS, FORMATS, ROOT, Run, launch, make_class_folders
from PIL import Image
from recipes import RECIPES
from sklearn.metrics import confusion_matrix

MOST_BYTES = 10_000_000
MARKUP = '<img src=x onerror="document.title=1">\'&amp;'


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def report(page: Path, *words, **options) -> Path:
    launch("report", *words, "--out", page, **options)
    return page


def verdicts(run: Run, *words) -> list[dict]:
    sheet = run.file.with_suffix(".csv")
    run.command("eval", "--out", sheet, *words)
    with sheet.open(newline="") as file:
        return list(csv.DictReader(file))


def facts(browser, section: str) -> list[dict]:
    pairs = "[...e.querySelectorAll('dl div')].map(d => [d.firstChild.textContent, d.lastChild.textContent])"
    cases = browser.each(f"{section} .case", f"[e.querySelector('code').title, {pairs}]")
    return [dict(pairs, path=path) for path, pairs in cases]


def assert_sound(browser) -> None:
    """Everything loads from the file itself, and nothing makes the page wider than the window."""
    assert browser.complaints() == []
    assert browser.ask("performance.getEntriesByType('resource').length") == 0
    assert all(browser.each("img", "e.naturalWidth > 0 && e.src.startsWith('data:image/')"))
    assert browser.ask("document.documentElement.scrollWidth <= innerWidth")
    assert not re.search(r"\b(nan|inf)\b", " ".join(browser.each("path", "e.getAttribute('d')")))


@pytest.fixture(scope="module")
def mislabelled(tmp_path_factory) -> tuple[Run, dict]:
    """A run that has learned the colours, and the files that are in the wrong folder."""
    root = tmp_path_factory.mktemp("mislabelled")
    moved = {}
    for seed, split in enumerate(("training", "validation")):
        make_class_folders(root / split, per_class=30, seed=seed)
        moved[split] = {
            str((root / split / truth / "000.jpg").rename(root / split / label / "moved.jpg"))
            for truth, label in (("red", "blue"), ("blue", "green"))
        }
    splits = {"data.train": root / "training", "data.val": root / "validation"}
    run = Run(root, "run", splits | {"run.steps": 60, "checkpoint.best": "val/loss"})
    run.train("--stop-at", 30)
    run.train()
    return run, moved


@pytest.fixture(scope="module")
def page(mislabelled) -> Path:
    run, _ = mislabelled
    return report(run.file.with_suffix(".html"), run.file)


def test_the_page_says_what_the_run_and_eval_say(browser, mislabelled, page):
    run, _ = mislabelled
    browser.open(page)
    assert browser.each(".card b")[:2] == [f"{min(v for _, v in run.series('val/loss')):.4f}", "60"]
    by_class = run.ask("eval")["by_class"]["top1"]
    ranked = sorted(by_class, key=by_class.get)
    assert [(row[0], row[2]) for row in browser.rows(".scores")] == [
        (k, f"{by_class[k]:.4f}") for k in ranked
    ]

    rows = verdicts(run)
    wanted = confusion_matrix([row["truth"] for row in rows], [row["prediction"] for row in rows])
    assert [[int(cell or 0) for cell in row[1:]] for row in browser.rows(".matrix")] == wanted.tolist()
    worst = sorted(rows, key=lambda row: -float(row["loss"]))[:24]
    assert [case["path"] for case in facts(browser, "#worst")] == [row["path"] for row in worst]

    settings = dict(browser.each("#settings > dl div", "[e.firstChild.textContent, e.lastChild.textContent]"))
    assert settings["run.steps"] == "60" and "optimizer.momentum" not in settings
    assert "optimizer.momentum" in browser.each("#settings details dt")
    assert re.match("(The loader|The trainer|Validation) limits this run", browser.each("#limit")[0])
    assert sum(browser.each(".shares i", "parseFloat(e.style.width)")) == pytest.approx(100, abs=0.1)


def test_wrong_labels_are_listed_and_shown(browser, mislabelled, page):
    _, moved = mislabelled
    browser.open(page)
    for split, paths in moved.items():
        assert {row[0] for row in browser.rows(f"#doubted-{split}")} == paths
    sources = browser.each("#doubted-training img", "e.src")
    for case, source in zip(facts(browser, "#doubted-training"), sources, strict=True):
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))
        np.testing.assert_allclose(pixels.mean((0, 1)), CLASSES[case["prediction"].split()[0]], atol=15)
    assert len(sources) == 2


def test_a_curve_lies_where_its_axes_say(browser, mislabelled, page):
    run, _ = mislabelled
    browser.open(page)
    chart = ".charts > .chart:first-child"
    middle = (
        "(r => [e.textContent, (r.left + r.right) / 2, (r.top + r.bottom) / 2])(e.getBoundingClientRect())"
    )
    xs, ys, dots, marks = (
        browser.each(f"#curves > {chart} {part}", middle) for part in (".x", ".y", ".c1 .dot", ".restart")
    )
    step_at = np.poly1d(np.polyfit([x for _, x, _ in xs], [float(label) for label, _, _ in xs], 1))
    steps, losses = zip(*run.series("val/loss"), strict=True)
    np.testing.assert_allclose([step_at(x) for _, x, _ in dots], steps, atol=0.3)
    assert [round(step_at(x)) for _, x, _ in marks] == [30]
    labels, heights = [float(label) for label, _, _ in ys], [y for _, _, y in ys]
    scale = np.log if len(set(np.diff(labels).round(6))) > 1 or labels[1] == 10 * labels[0] else np.asarray
    wanted = np.poly1d(np.polyfit(scale(labels), heights, 1))(scale(losses))
    np.testing.assert_allclose([y for _, _, y in dots], wanted, atol=1)


@pytest.mark.parametrize("width", [340, 1400])
def test_it_is_legible_in_light_and_dark_at_any_width(browser, page, width):
    def lightness(part: str) -> float:
        return np.mean(
            [int(n) for n in re.findall(r"\d+", browser.ask(f"getComputedStyle(document.body).{part}"))]
        )

    for scheme, sign in (("light", 1), ("dark", -1)):
        browser.open(page, width, scheme)
        assert_sound(browser)
        assert sign * (lightness("backgroundColor") - lightness("color")) > 150
        assert min(browser.each(".plot", "e.clientWidth")) > 200 < 2 * min(browser.each("img", "e.width"))


def test_the_browser_knows_every_line_of_the_style(browser, page):
    browser.open(page)
    declarations = re.findall(r"([a-z-]+): ([^;{}]+);", (ROOT / "launch/report/style.css").read_text())
    assert len(declarations) > 100
    unknown = f"{json.dumps(declarations)}.filter(([name, value]) => !CSS.supports(name, value))"
    assert browser.ask(unknown) == []


def test_the_csv_agrees_with_the_scores_and_with_predict(mislabelled, tmp_path):
    run, _ = mislabelled
    for split, words in (("validation", []), ("training", ["--split", "train"])):
        rows, scores = verdicts(run, *words), run.ask("eval", *words)
        assert {row["path"] for row in rows} == set(map(str, (run.file.parent / split).glob("*/*")))
        assert all(Path(row["path"]).parent.name == row["truth"] for row in rows)
        assert np.mean([float(row["loss"]) for row in rows]) == pytest.approx(scores["val/loss"], rel=1e-5)
    run.command("predict", run.file.parent / "training", "--out", tmp_path)
    with (tmp_path / "predictions.csv").open() as file:
        predicted = {row["path"]: (row["class"], row["score"]) for row in csv.DictReader(file)}
    assert predicted == {row["path"]: (row["prediction"], row["prediction_score"]) for row in rows}
    assert verdicts(run, "--split", "train", "--set", "data.threads=3") == rows


def test_held_out_samples_are_not_among_the_training_samples(new_run):
    run = new_run(settings={"data.val": None, "data.val_fraction": 0.3, "run.steps": 1})
    run.train()
    held, kept = ({row["path"] for row in verdicts(run, "--split", split)} for split in ("val", "train"))
    assert held and not held & kept and len(held | kept) == 48


# The pictures of a sample, its columns after the loss, and the columns whose means are scores.
FORMS = {
    "multilabel": (1, "truth missed extra", {}),
    "detect": (2, "objects missed wrong", {}),
    "detect-fpn": (2, "objects missed wrong", {}),
    "semantic": (3, "pixel_accuracy main_mistake", {}),
    "compress": (3, "bpp psnr ms_ssim", {"loss": "val/loss", "psnr": "val/psnr"}),
    "segment": (3, "j f mae", {}),
    "contrast": (2, "rank truth neighbours", {"loss": "val/loss"}),
}


@pytest.mark.parametrize("task", [task for task in RECIPES if task != "classify"])
def test_each_task_shows_its_samples_in_its_own_form(browser, tmp_path, task):
    pictures, columns, means = FORMS[task]
    run = Run(tmp_path, "run", RECIPES[task](tmp_path / "data") | {"run.steps": 4})
    run.train()
    rows, scores = verdicts(run), run.ask("eval")
    assert list(rows[0]) == ["path", "loss", *columns.split()]
    assert all(Path(row["path"]).is_file() for row in rows)
    assert len(rows) == scores["val/samples"] or task == "segment"
    for column, tag in means.items():
        assert np.mean([float(row[column]) for row in rows]) == pytest.approx(scores[tag], rel=1e-5)
    assert {row["path"] for row in verdicts(run, "--split", "train")}.isdisjoint(row["path"] for row in rows)

    browser.open(report(tmp_path / "page.html", run.file), 360)
    assert_sound(browser)
    assert set(browser.each("#worst .case", "e.querySelectorAll('img').length")) == {pictures}
    assert facts(browser, "#worst")[0]["path"] == max(rows, key=lambda row: float(row["loss"]))["path"]
    assert len(browser.rows(".scores")) == len(next(iter(scores["by_class"].values())))


def test_boxes_are_drawn_where_the_objects_are(browser, tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "labels").mkdir()
    for number in range(8):
        picture = Image.effect_noise((80, 40), 30 + number).convert("RGB")
        picture.save(tmp_path / "images" / f"{number}.png")
        (tmp_path / "labels" / f"{number}.txt").write_text("0 0.25 0.5 0.3 0.6\n")
    (tmp_path / "classes.txt").write_text(MARKUP + "\n")
    data = {"data.train": tmp_path / "images", "data.val": tmp_path / "images", "run.steps": 1}
    run = Run(tmp_path, "run", RECIPES["detect-fpn"](tmp_path / "unused") | data | {"data.batch": 8})
    run.train()
    browser.open(report(tmp_path / "page.html", run.file, "--set", "boxes.picture_score=1"))
    first = "#worst .case:first-child .plate > :first-child"
    picture, box = browser.each(f"{first} img, {first} i", "e.getBoundingClientRect().toJSON()")
    assert picture["width"] == pytest.approx(2 * picture["height"], rel=0.02)
    across = [(box[side] - picture["left"]) / picture["width"] for side in ("left", "right")]
    down = [(box[side] - picture["top"]) / picture["height"] for side in ("top", "bottom")]
    assert across + down == pytest.approx([0.1, 0.4, 0.2, 0.8], abs=0.01)
    assert browser.each(f"{first} i.wrong") == [MARKUP]
    assert browser.rows(".matrix") == [[MARKUP, "", "8"], ["(nothing)", "", ""]]


def test_a_gpu_shows_the_same_samples(browser, trained, emulation, tmp_path):
    def pictures(device: str) -> dict:
        words = ["--set", f"run.device={device}", "--examine", "val"]
        browser.open(report(tmp_path / f"{device}.html", trained.file, *words, env=emulation))
        return dict(
            browser.each("#worst .case", "[e.querySelector('code').title, e.querySelector('img').src]")
        )

    assert pictures("cuda") == pictures("cpu") != {}


def test_names_stay_text(browser, tmp_path):
    names = [MARKUP, "=1+1", "<!-- 猫 %s%n"]
    data = make_class_folders(tmp_path / MARKUP, 3, classes=dict.fromkeys(names, (90, 90, 90)))
    (data / "=1+1" / "000.jpg").rename(data / "=1+1" / os.fsdecode(b'"><script>\xe9\n.jpg'))
    runs = [
        Run(tmp_path, name, {"data.train": data, "data.val": data, "run.steps": 2, "model.freeze": [pattern]})
        for name, pattern in ((MARKUP, "conv1.*"), ("<b>", "[c<]onv1.*"))
    ]
    for run in runs:
        run.train()
    browser.open(report(tmp_path / "page.html", *(run.folder for run in runs)), 360)
    assert_sound(browser)
    assert browser.each("script, [onerror], img:not([src^='data:']), #runs b") == []
    assert browser.ask("document.title").endswith("and others · Millrace")
    assert {row[0] for row in browser.rows(".scores")} == set(names)
    assert {row[0] for row in browser.rows("#runs")} == {str(run.folder) for run in runs}
    assert any(case["path"].endswith(r'"><script>\xe9\x0a.jpg') for case in facts(browser, "#worst"))
    assert {row["truth"] for row in verdicts(runs[0])} == {MARKUP, "'=1+1", names[2]}


def test_several_runs_are_overlaid_and_ranked(browser, new_run, tmp_path):
    runs = [
        new_run(f"lr-{lr}", {"optimizer.lr": lr, "checkpoint.best": "val/loss"}) for lr in (0, 0.02, 1e30)
    ]
    for run in runs:
        run.train(expect=None)
    browser.open(report(tmp_path / "page.html", tmp_path / "runs"))
    assert_sound(browser)
    assert browser.each("#runs thead th") == ["run", "val/loss", "at step", "state", "optimizer.lr"]
    rows = browser.rows("#runs")
    assert [(Path(row[0]).name, row[3].split()[0]) for row in rows] == [
        ("lr-0.02", "finished"),
        ("lr-0", "finished"),
        ("lr-1e+30", "diverged"),
    ]
    keys = browser.each("#runs .key", "getComputedStyle(e, '::before').backgroundColor")
    line = "[e.parentNode.firstChild.textContent, getComputedStyle(e).stroke]"
    lines = dict(browser.each("#curves > .charts > .chart:first-child .line", line))
    assert lines == {rows[0][0]: keys[0], rows[1][0]: keys[1]} and keys[0] != keys[1]
    assert browser.each("#first")[0].endswith("lr-0.02") and facts(browser, "#worst")


def test_a_live_run_and_its_deaths(browser, new_subject, tmp_path):
    subject = new_subject(settings=ENDLESS)
    subject.start()
    for stage in ("loader", "trainer.0"):
        subject.advance(10)
        subject.kill(stage)
    subject.advance(10)
    browser.open(report(tmp_path / "page.html", subject.run.file))
    loader, trainer = browser.each("#restarts li")
    assert re.fullmatch(r"at step \d+, loader was killed by signal 9 \(Killed\)", loader)
    assert re.fullmatch(r"at step \d+, trainer.0 was killed .*; training went on from step [\d,]+", trainer)
    assert "running" in browser.each(".card")[1] and facts(browser, "#worst")


def write_rows(folder: Path, steps: range, figures) -> None:
    with (folder / "metrics.jsonl").open("w") as file:
        for step in steps:
            file.write(json.dumps({"step": step, "epoch": 1} | figures(step)) + "\n")


@pytest.mark.parametrize(
    ("waiting", "validating", "verdict"),
    [(50, 0, "The loader limits"), (1, 9, "Validation limits"), (1, 1, "The trainer limits")],
)
def test_time_is_told_apart_from_pauses(browser, trained, tmp_path, waiting, validating, verdict):
    """Each row stands for 100 steps of 100 ms and a validation, and after step 500 the run rests a day."""

    def figures(step: int) -> dict:
        time = 1e9 + step / 100 * (10 + validating) + (step > 500) * 86400
        parts = {"step_ms": 100, "forward_ms": 10, "backward_ms": 20, "data_wait_ms": waiting}
        return {"time": time, "val/samples": 1} | {f"perf/{name}": value for name, value in parts.items()}

    folder = shutil.copytree(trained.folder, tmp_path / "run")
    write_rows(folder, range(100, 1001, 100), figures)
    with (folder / "logs/launch.log").open("a") as log:
        log.write("2026-01-01 00:00:00 trainer.0 goes on from step 500\n")
    browser.open(report(tmp_path / "page.html", folder, "--examine", "none"))
    seconds = np.array([10, 20, 70 - waiting, waiting, 8 * validating])
    widths = browser.each(".shares i", "parseFloat(e.style.width)")
    np.testing.assert_allclose(widths, 100 * seconds / seconds.sum(), atol=0.02)
    assert browser.each("#limit")[0].startswith(verdict)
    assert browser.each("#restarts summary") == ["1 restart, and 1 d 0 h of pauses besides"]


@pytest.mark.parametrize(("every", "examine"), [(50, "val"), pytest.param(1, "all", marks=pytest.mark.long)])
def test_a_million_steps_and_20000_classes_fit(browser, dataset, tmp_path, every, examine):
    images = sorted(dataset.glob("train/*/*.jpg"))
    lines = [f"{images[k % len(images)]},{'<' * 200}{k}" for k in range(20_000)]
    (tmp_path / "train.csv").write_text("\n".join(["path,label", *lines]))
    (tmp_path / "val.csv").write_text("\n".join(["path,label", *lines[::50]]))
    run = Run(tmp_path, "run", {"data.train": tmp_path / "train.csv", "data.val": tmp_path / "val.csv"})
    run.edit({"run.steps": 1})
    run.train()
    row = run.metrics()[-1]
    tags = [tag for tag in row if "/" in tag]
    write_rows(
        run.folder,
        range(every, 1_000_001, every),
        lambda step: dict.fromkeys(tags, 1 + step % 7) | {"train/lr": 1000 if step == 654_350 else 1},
    )
    with (run.folder / "logs/launch.log").open("a") as log:
        log.writelines(f"2026-01-01 00:00:00 trainer.0 goes on from step {100 * n}\n" for n in range(10_000))
    page = report(tmp_path / "page.html", run.folder, "--examine", examine)
    assert page.stat().st_size < MOST_BYTES / 3
    browser.open(page, 360)
    assert_sound(browser)
    assert len(browser.rows(".matrix")) == 24 and "of 20,000 classes" in browser.each("#confusion .note")[0]
    assert browser.each("#curves > .charts > .chart:last-child .y")[-1] == "1k", "the one spike shows"
    assert browser.each("#curves > .charts > .chart:last-child .x")[-1] in ("800k", "1M")


@pytest.mark.heavy
def test_large_pictures_that_do_not_compress_fit(browser, tmp_path):
    random = np.random.default_rng(0)
    for number in range(48):
        path = tmp_path / "data" / "ab"[number % 2] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 * random.integers(0, 2, (288, 288, 3), np.uint8)).save(path, compress_level=0)
    data = {"data.train": tmp_path / "data", "data.val": tmp_path / "data", "data.crop_fraction": 1}
    run = Run(
        tmp_path,
        "run",
        data | {"run.steps": 1, "optimizer.lr": 1000, "schedule.warmup_epochs": 0},
    )
    run.train()
    page = report(tmp_path / "page.html", run.file, "--set", "data.size=288")
    assert MOST_BYTES / 5 < page.stat().st_size < MOST_BYTES / 2
    browser.open(page)
    assert facts(browser, "#worst") and facts(browser, "#doubted-training")


def test_what_is_missing_is_said_and_the_rest_is_written(browser, tmp_path):
    data = make_class_folders(tmp_path / "data", 4)
    run = Run(tmp_path, "run", {"data.train": data, "run.steps": 3})
    run.train()
    page = tmp_path / "page.html"
    assert "no validation data" in run.command("report", "--out", page).stderr
    browser.open(page)
    assert "of 12 training samples" in browser.each("#doubted h3")[0]
    browser.open(report(page, run.file, "--data", data))
    assert browser.each(".alert") == [] and len(facts(browser, "#worst")) == 12

    shutil.rmtree(data)
    (run.folder / "metrics.jsonl").write_text((run.folder / "metrics.jsonl").read_text()[:-20])
    shutil.rmtree(run.folder / "logs")
    browser.open(report(page, run.file))
    assert_sound(browser)
    assert browser.each(".alert") and len(browser.each("#curves > .charts > .chart:first-child .dot")) == 2


def test_files_that_an_editor_has_changed_are_read_or_named(trained, tmp_path):
    def redraw(text: str) -> tuple[str, str]:
        metrics.write_text(text)
        said = launch("report", folder, "--examine", "none", "--out", page).stderr
        return page.read_text(), said

    folder = shutil.copytree(trained.folder, tmp_path / "run")
    metrics, page = folder / "metrics.jsonl", tmp_path / "page.html"
    text = metrics.read_text()
    resaved = re.sub(r'"step": (\d+)', r'"step": \1.0', text).replace("\n", "\r\n\r\n").rstrip()
    assert redraw(resaved) == redraw(text) == (page.read_text(), "")
    assert "not as the run wrote them (20)" in redraw(text.replace("}", "},"))[1]
    assert "not as the run wrote them (1)" in redraw(text.replace("\n", "\r"))[1]
    (folder / "run.toml").write_text("")
    assert "has lost its data.train" in launch("compare", folder, expect=2).stderr


def test_runs_of_the_first_release_are_reported(browser, tmp_path):
    browser.open(report(tmp_path / "page.html", FORMATS / "halfway-1", "--examine", "none"))
    assert_sound(browser)
    assert len(browser.rows("#runs")) == 7 and browser.each(".line")


def test_wrong_requests_are_refused_and_nothing_is_overwritten(trained, tmp_path):
    page = tmp_path / "page.html"
    for words, message in (
        (["report"], "needs --out FILE.html"),
        (["report", "--out", tmp_path], "is a folder"),
        (["report", "--out", tmp_path / "no" / "page.html"], "does not exist"),
        (["report", "--out", trained.file], "end the name"),
        (["report", "--out", trained.folder / "metrics.jsonl"], "end the name"),
        (["report", "--out", page, "--examine", "some"], "one of all|val|none"),
        (["report", "--out", page, "--checkpoint", tmp_path / "no"], "no"),
        (["report", "--out", page, "--set", "data.sise=3"], "unknown key"),
        (["eval", "--out", page], "in .csv instead"),
        (["eval", "--split", "train", "--data", tmp_path], "keep one of them"),
    ):
        assert message in trained.command(*words, expect=2).stderr, words
    listing = tmp_path / "list.csv"
    listing.write_text("path,label\n")
    assert "part of the data" in trained.command("eval", "--data", listing, "--out", listing, expect=2).stderr
    assert list(tmp_path.iterdir()) == [listing] and listing.read_text() == "path,label\n"
