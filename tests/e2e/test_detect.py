"""The detect task through `launch`: it learns, scores as other evaluators do, and survives kills."""

import json
import shutil
import tomllib

import numpy as np
import pytest
from detection import coco_file, make_detection_data, make_scenes, voc_file, voc_object
from harness import CLASSES, ROOT, Run, assert_close_curves, launch, read_metrics, set_options
from mean_average_precision import MetricBuilder
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tensorboard_readers import read_python

NAMES = list(CLASSES)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("scenes")


@pytest.fixture(scope="module")
def settings(root) -> dict:
    return make_detection_data(root)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, settings) -> Run:
    """Good but not perfect, so that its scores can tell evaluators apart."""
    more = {"run.steps": 150, "validate.every_epochs": 0, "log.every_steps": 50, "boxes.peaks": 12}
    run = Run(tmp_path_factory.mktemp("trained"), "run", settings | more)
    run.train()
    return run


def read_boxes(path) -> np.ndarray:
    lines = [line.split() for line in path.read_text().splitlines()]
    return np.array([[*map(float, box), NAMES.index(name), float(score)] for name, score, *box in lines])


def test_it_learns_and_shows_its_work(trained):
    scores = trained.ask("eval")
    assert scores["val/map50"] == trained.series("val/map50")[-1][1] > 0.7
    assert scores["trivial"]["val/map50"] < 0.1
    last = trained.metrics()[-1]
    for split in ("train", "val"):
        heat, offset, size = (last[f"{split}/{term}_loss"] for term in ("heat", "offset", "size"))
        assert last[f"{split}/loss"] == pytest.approx(heat + offset + 0.1 * size, rel=1e-4)
    assert read_python(trained.folder, "images").keys() == {"train/samples", "val/boxes", "val/heat"}


@pytest.mark.parametrize("nms", ["hard", "soft"])
def test_average_precision_is_that_of_a_voc_evaluator_on_the_text_files(trained, tmp_path, nms):
    truth = make_scenes(tmp_path, "test", 20, seed=3)
    # Some labels are wrong or doubled, to make misses, false alarms and contested objects.
    for number, (stem, objects) in enumerate(truth.items()):
        if number % 3 == 0 and objects:
            name, box = objects.pop()
            objects.extend(
                [("red", box)] if number % 2 else [(name, box), (name, tuple(side + 1 for side in box))]
            )
            (tmp_path / f"Annotations/{stem}.xml").write_text(
                voc_file(*(voc_object(*one) for one in objects))
            )
    listed, choice = tmp_path / "ImageSets/Main/test.txt", ("--set", f"boxes.nms={nms}")
    ours = trained.ask("eval", "--data", listed, *choice)
    trained.command("predict", listed, "--out", tmp_path / "out", *choice, "--set", "boxes.pictures=false")

    metric = MetricBuilder.build_evaluation_metric("map_2d", async_mode=False, num_classes=len(NAMES))
    for stem, objects in truth.items():
        size = Image.open(tmp_path / f"JPEGImages/{stem}.jpg").size * 2
        rows = [[*np.minimum(box, size), NAMES.index(name), 0, 0] for name, box in objects]
        metric.add(read_boxes(tmp_path / f"out/boxes/{stem}.txt"), np.array(rows).reshape(-1, 7))
    theirs = metric.value(iou_thresholds=[0.5, 0.75])
    by_class = {name: theirs[0.5][k]["ap"] for k, name in enumerate(NAMES)}
    assert ours["by_class"]["ap50"] == pytest.approx(by_class, abs=1e-5)
    assert ours["val/map75"] == pytest.approx(np.mean([one["ap"] for one in theirs[0.75].values()]), abs=1e-5)
    assert 0.3 < ours["val/map50"] < 0.95


def test_results_load_into_pycocotools_under_the_files_own_ids(trained, root, tmp_path):
    ours = trained.ask("eval", "--data", root / "val.json")
    assert ours["val/map50"] == trained.ask("eval")["val/map50"]
    trained.command("predict", root / "val.json", "--out", tmp_path)
    truth = COCO(root / "val.json")
    theirs = COCOeval(truth, truth.loadRes(str(tmp_path / "results.json")), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    theirs.summarize()
    assert theirs.stats[1] == pytest.approx(ours["val/map50"], abs=0.1)  # COCO's rules differ a little


def test_ids_of_any_form_are_repeated_as_they_are(trained, root, tmp_path):
    ids = ['cam "7" \u00e4', "007", "12", 13, 2**70, 1.5]
    images = [{"id": id, "file_name": str(root / f"JPEGImages/val00{n}.jpg")} for n, id in enumerate(ids)]
    categories = {"blue": "b", "green": "2", "red": 2**64}
    listed = {"images": images, "categories": [{"id": id, "name": name} for name, id in categories.items()]}
    (tmp_path / "in.json").write_text(json.dumps(listed))
    trained.command("predict", tmp_path / "in.json", "--out", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert {(one["image_id"], one["file_name"]) for one in results} == {tuple(one.values()) for one in images}
    assert {one["category_name"]: one["category_id"] for one in results} == categories

    images[0]["id"] = "x" * 600
    (tmp_path / "in.json").write_text(json.dumps(listed))
    assert (
        "id is over the limit"
        in trained.command("predict", tmp_path / "in.json", "--out", tmp_path, expect=2).stderr
    )


def test_predictions_are_in_each_images_own_coordinates(trained, root, tmp_path):
    image = Image.open(root / "JPEGImages/val000.jpg")
    for name, factor in {"a/x.png": 1, "b/x.png": 20, "b/0042.png": 1}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image.resize((image.width * factor, image.height * factor)).save(tmp_path / name)
    (tmp_path / "b/broken.jpg").write_text("no image")
    out = tmp_path / "out"
    assert "left out 1" in trained.command("predict", tmp_path / "a", tmp_path / "b", "--out", out).stdout
    small, large = (read_boxes(out / "boxes" / name)[0] for name in ("x.txt", "x-2.txt"))
    assert large[:4] / 20 == pytest.approx(small[:4], abs=1)
    assert {entry["image_id"] for entry in json.loads((out / "results.json").read_text())} == {"x", "x-2", 42}

    picture = Image.open(out / "pictures/x.png")
    left, _, _, bottom = small[:4].astype(int)
    assert picture.size == image.size and picture.getpixel((left, bottom)) != image.getpixel((left, bottom))
    assert max(Image.open(out / "pictures/x-2.png").size) == 800


def test_scores_do_not_depend_on_ranks_or_a_bad_image(trained, root, tmp_path):
    shutil.copytree(root, tmp_path, dirs_exist_ok=True)
    (tmp_path / "JPEGImages/val001.jpg").write_text("no image")
    words = ("--data", tmp_path / "val.json")
    one = trained.ask("eval", *words)
    other = trained.ask("eval", *words, "--set", "run.ranks=2", "--set", "data.batch=6")
    assert (one["val/samples"], one["val/left_out"]) == (14, 1)
    scored = [tag for tag in one if tag.startswith("val/") and one[tag] is not None]
    assert all(other[tag] == pytest.approx(one[tag], rel=1e-4) for tag in scored)


def test_weights_for_other_classes_are_started_from(trained, new_run, settings, tmp_path):
    trained.command("export", tmp_path / "weights.safetensors")
    changes = {
        "model.weights": tmp_path / "weights.safetensors",
        "data.classes": ["red|blue"],
        "run.steps": 1,
    }
    run = new_run("tuned", settings | changes | {"optimizer.lr": 0})
    run.train()
    name = "model.stem.conv.weight"
    assert (run.tensors()[name] == trained.tensors()[name]).all()
    assert run.tensors()["model.heads.predict.0.bias"].tolist() == pytest.approx([-2.19, 0, 0, 0, 0])


@pytest.mark.parametrize("ranks", [1, 2])
def test_killing_each_stage_changes_no_bit_of_multi_scale_training(new_subject, settings, ranks):
    more = {"augment.sizes": [16, 24, 40], "model.stacks": 2, "data.accumulate": 2, "run.ranks": ranks}
    subject = new_subject(settings=settings | more | {"log.images": ranks == 1})
    subject.start()
    for stage in ("loader", f"trainer.{ranks - 1}", "logger", "checkpointer"):
        subject.kill(stage)
        subject.advance(3)
    subject.assert_unharmed()


def test_the_cuda_backend_on_its_emulation_follows_the_cpu(new_run, settings, emulation):
    more = {"run.steps": 3, "augment.sizes": [16, 24], "model.spp": True, "model.activation": "mish"}
    more |= {"run.ranks": 1, "data.batch": 2, "data.val": None, "optimizer.lr": 1e-4}
    cpu, cuda = (new_run(device, settings | more | {"run.device": device}) for device in ("cpu", "cuda"))
    cpu.train()
    cuda.train(env=emulation)
    assert_close_curves(cuda, cpu, "train/loss")


def test_the_published_network_has_its_size_and_takes_steps(settings, tmp_path):
    changes = {key: settings[key] for key in ("data.train", "data.val")}
    changes |= {"data.classes": "red,green|blue", "data.size": 64, "data.batch": 2}
    changes |= {"run.device": "cpu", "run.threads": 1, "run.dir": tmp_path / "run"}
    words = [ROOT / "examples/full/detect.toml", *set_options(changes)]
    assert "4,984,070" in launch("check", *words, cwd=tmp_path).stdout
    launch(*words, "--set", "log.every_steps=1", "--stop-at", 2)
    rows = read_metrics(tmp_path / "run")
    assert [row["step"] for row in rows if row.get("train/loss", 0) > 0] == [1, 2]


@pytest.mark.heavy
def test_init_makes_data_that_is_learned(tmp_path):
    launch("init", "detect", tmp_path)
    quick = {"run.device": "cpu", "run.threads": 1, "model.width": 16, "model.stem_width": 4}
    launch(tmp_path / "run.toml", *set_options(quick | {"validate.every_epochs": 0}))
    assert read_metrics(tmp_path / "runs/run")[-1]["val/map50"] > 0.5


VOC_LISTS = ("VOC/ImageSets/Main/trainval.txt", "VOC/ImageSets/Main/test.txt")
YOLO_PARTS, SPLITS = [("images", "jpg"), ("labels", "txt")], ["train", "val"]
COCO_FILES = ("annotations/instances_train.json", "annotations/instances_val.json")


@pytest.mark.parametrize(
    ("files", "train", "val"),
    [
        ([*VOC_LISTS, "VOC/JPEGImages/a.jpg", "VOC/Annotations/a.xml"], *VOC_LISTS),
        ([*COCO_FILES, "train/a.jpg", "val/a.jpg"], *COCO_FILES),
        (["train/a.xml", "train/a.jpg", "valid/a.xml", "valid/a.jpg"], "train", "valid"),
        (
            ["labels/train/a.xml", "labels/val/a.xml", "images/train/a.jpg", "images/val/a.jpg"],
            "labels/train",
            "labels/val",
        ),
        (["xml/a.xml", "img/a.jpg"], "", None),
        (
            [f"{kind}/{split}/a.{end}" for kind, end in YOLO_PARTS for split in SPLITS],
            "labels/train",
            "labels/val",
        ),
        ([f"{split}/{kind}/a.{end}" for kind, end in YOLO_PARTS for split in SPLITS], "train", "val"),
    ],
)
def test_init_finds_the_usual_layouts(data, tmp_path, files, train, val):
    contents = {
        "txt": "a" if train in VOC_LISTS else "0 0.5 0.5 0.4 0.4",
        "xml": voc_file(voc_object("cat", (9, 9, 300, 200))),
    }
    contents["json"] = coco_file({"a.jpg": {"bbox": [9, 9, 291, 191]}})
    for name in files:
        if name.endswith("jpg"):
            data.add(name, image=Image.new("RGB", (400, 300)))
        else:
            data.write(name, contents[name.rpartition(".")[2]])
    launch("init", "detect", tmp_path / "project", "--data", data.root, "--scratch")
    found = tomllib.loads((tmp_path / "project/run.toml").read_text())["data"]
    assert found["train"] == str(data.root / train)
    assert found.get("val") == (val and str(data.root / val))
    assert found["size"] == 320


def test_sizes_that_an_hourglass_cannot_halve_are_refused(new_run, settings):
    for key, value in {"data.size": 36, "augment.sizes": [32, 44], "model.arch": "resnet18"}.items():
        assert key in new_run(settings=settings | {key: value}).train(expect=2).stderr
