"""The detector on a feature pyramid: its input, COCO's scores against pycocotools, and YOLO's labels."""

import json
import shutil

import numpy as np
import pytest
from detection import TINY_PYRAMID, make_detection_data
from harness import CLASSES, Run, assert_close_curves, set_options
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

COCO_TAGS = "map map50 map75 map_small map_medium map_large mar1 mar10 mar100 mar_small mar_medium mar_large"
GREY = 114


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("scenes")


@pytest.fixture(scope="module")
def settings(root) -> dict:
    return make_detection_data(root) | TINY_PYRAMID


@pytest.fixture(scope="module")
def trained(tmp_path_factory, settings) -> Run:
    run = Run(
        tmp_path_factory.mktemp("trained"),
        "run",
        settings | {"run.steps": 300, "model.width": 16, "validate.every_epochs": 0},
    )
    run.train()
    return run


def test_it_learns(trained):
    last = trained.metrics()[-1]
    assert last["val/coco_map50"] > 0.8 and last["val/coco_map"] > 0.4 and "train/heat_loss" not in last
    for split in ("train", "val"):
        terms = last[f"{split}/score_loss"] + 2 * last[f"{split}/box_loss"]
        assert last[f"{split}/loss"] == pytest.approx(terms, rel=1e-4)


def make_hard_coco(root, folder) -> None:
    """Objects of every size, crowds, wrong and doubled labels, and areas unlike those of the boxes."""
    random = np.random.default_rng(0)
    coco = json.loads((root / "train.json").read_text())
    zooms = {image["id"]: int(random.choice([1, 2, 6])) for image in coco["images"]}
    for image in coco["images"]:
        image["width"], image["height"] = (zooms[image["id"]] * image[side] for side in ("width", "height"))
        scene = Image.open(root / "JPEGImages" / image["file_name"])
        scene.resize((image["width"], image["height"])).save(folder / image["file_name"])
    coco["annotations"] += [dict(one) for one in coco["annotations"][::5]]
    for number, one in enumerate(coco["annotations"], 1):
        box = np.array(one["bbox"]) * zooms[one["image_id"]] * random.uniform(0.93, 1.07, 4)
        one |= {
            "id": number,
            "iscrowd": int(number % 7 == 0),
            "area": box[2] * box[3] * random.uniform(0.5, 1),
        }
        one["bbox"] = (box + one["iscrowd"] * np.array([-9, -9, 30, 30])).round(2).tolist()
        one["category_id"] = 10 if number % 11 == 0 else one["category_id"]
    (folder / "hard.json").write_text(json.dumps(coco))


@pytest.mark.parametrize(
    "decoding", [{}, {"boxes.nms": "none", "boxes.peaks": 1000, "data.size": 128}], ids=str
)
def test_cocos_scores_are_those_of_pycocotools(trained, root, tmp_path, decoding):
    make_hard_coco(root, tmp_path)
    words = set_options(decoding | {"boxes.pictures": "false"})
    ours = trained.ask("eval", "--data", tmp_path / "hard.json", *words)
    trained.command("predict", tmp_path / "hard.json", "--out", tmp_path / "out", *words)
    truth = COCO(tmp_path / "hard.json")
    theirs = COCOeval(truth, truth.loadRes(str(tmp_path / "out/results.json")), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    theirs.summarize()
    assert min(theirs.stats) >= 0 and theirs.stats[0] > 0
    assert [ours[f"val/coco_{tag}"] for tag in COCO_TAGS.split()] == pytest.approx(theirs.stats, abs=1e-4)
    names = [truth.cats[number]["name"] for number in theirs.params.catIds]
    by_class = dict(zip(names, theirs.eval["precision"][..., 0, -1].mean((0, 1)), strict=True))
    assert ours["by_class"]["coco_ap"] == pytest.approx(by_class, abs=1e-4)


def test_the_threshold_of_best_f1_gives_that_f1(trained, root, tmp_path):
    make_hard_coco(root, tmp_path)
    ours = trained.ask("eval", "--data", tmp_path / "hard.json")
    trained.command(
        "predict", tmp_path / "hard.json", "--out", tmp_path / "out", "--set", "boxes.pictures=false"
    )
    truth = COCO(tmp_path / "hard.json")
    theirs = COCOeval(truth, truth.loadRes(str(tmp_path / "out/results.json")), "bbox")
    theirs.params.areaRng = theirs.params.areaRng[:1]
    theirs.evaluate()
    cells = [one for one in theirs.evalImgs if one]
    scores = np.concatenate([one["dtScores"] for one in cells])
    hits, ignored = (np.concatenate([one[key][0] for one in cells]) > 0 for key in ("dtMatches", "dtIgnore"))
    objects = sum((one["gtIgnore"] == 0).sum() for one in cells)

    def f1(threshold):
        kept = (scores >= threshold) & ~ignored
        return 2 * hits[kept].sum() / (kept.sum() + objects)

    assert ours["val/best_f1"] == pytest.approx(max(map(f1, scores)), abs=1e-5)
    assert ours["val/best_f1"] == pytest.approx(f1(ours["val/best_f1_threshold"] - 2e-6), abs=1e-5)


def test_predicted_labels_are_read_back_as_the_truth(trained, root, tmp_path):
    shutil.copytree(root / "JPEGImages", tmp_path / "images", ignore=shutil.ignore_patterns("train*"))
    trained.command("predict", tmp_path / "images", "--out", tmp_path / "out")
    (tmp_path / "images").rename(tmp_path / "out/yolo/images")
    assert (tmp_path / "out/yolo/classes.txt").read_text().split() == list(CLASSES)
    scores = trained.ask("eval", "--data", tmp_path / "out/yolo")
    assert (scores["val/samples"], scores["val/coco_map"]) == (15, pytest.approx(1))


def test_the_cuda_backend_on_its_emulation_follows_the_cpu(new_run, settings, emulation):
    more = {
        "run.steps": 3,
        "run.ranks": 1,
        "data.batch": 2,
        "data.val": None,
        "optimizer.lr": 1e-4,
        "data.size": 32,
    }
    cpu, cuda = (new_run(device, settings | more | {"run.device": device}) for device in ("cpu", "cuda"))
    cpu.train()
    cuda.train(env=emulation)
    assert_close_curves(cuda, cpu, "train/score_loss", "train/box_loss")


# ---- The input ----

PYRAMID = {"run_task": "detect", "model_arch": "fpn", "data_train": ".", "data_size": 64, "data_batch": 3}


def add_squares(data) -> None:
    """On black, a red, a green and a blue one, whose channel is their class."""
    for k, size in enumerate([(120, 60), (50, 100), (80, 80)]):
        image = Image.new("RGB", size)
        image.paste(
            tuple(255 * (channel == k) for channel in range(3)),
            [side * n // 10 for n in (2, 7) for side in size],
        )
        data.add(f"images/{k}.png", image=image)
        data.write(f"labels/{k}.txt", f"{k} 0.45 0.45 0.5 0.5")


def objects_in(truth: np.ndarray) -> np.ndarray:
    return truth[truth[:, 5] > 0]


def test_a_letterbox_keeps_the_proportions(data):
    add_squares(data)
    (batch,) = data.batches("val", 1, **PYRAMID, data_val=".")
    wide = batch["image"][0]
    assert (wide[:16] == GREY).all() and (wide[48:] == GREY).all() and (wide[16:48, 0] == 0).all()
    assert objects_in(batch["truth"][0])[0, :4] == pytest.approx([12.8, 22.4, 44.8, 38.4])


def test_boxes_stay_on_their_objects_in_mosaics_which_end_before_the_run(data):
    add_squares(data)
    more = {"augment_mosaic": 1, "augment_mosaic_until": 0.75, "run_steps": 40, "augment_flip_vertical": 0.5}
    batches = data.batches("train", 40, **PYRAMID | more, augment_brightness=0, augment_least_visible=0)
    counts = [[len(objects_in(truth)) for truth in batch["truth"]] for batch in batches]
    assert np.mean(counts[:30]) > 2.5 and np.max(counts[29]) > 1 and np.max(counts[30:]) == 1
    for batch in batches:
        for image, truth in zip(batch["image"], batch["truth"], strict=True):
            covered = np.zeros(image.shape, bool)
            for left, top, right, bottom, k, _ in objects_in(truth).round().astype(int):
                assert (image[top + 1 : max(0, bottom - 1), left + 1 : max(0, right - 1), k] > 200).all()
                covered[max(0, top - 1) : bottom + 1, max(0, left - 1) : right + 1, k] = True
            assert (image[~covered] <= 128).all()
