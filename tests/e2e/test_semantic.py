"""The semantic task through `launch`: it learns, scores as scikit-learn does, and survives kills."""

import shutil

import numpy as np
import pytest
from harness import Run, assert_close_curves, launch, read_metrics, set_options
from masks import NAMES, VOID, make_masks
from PIL import Image
from sklearn.metrics import accuracy_score, jaccard_score
from tensorboard_readers import read_python


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("masks")


@pytest.fixture(scope="module")
def settings(root) -> dict:
    return make_masks(root)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, settings) -> Run:
    more = {"run.steps": 60, "validate.every_epochs": 0, "loss.dice_weight": 1}
    run = Run(tmp_path_factory.mktemp("trained"), "run", settings | more)
    run.train()
    return run


def read_masks(folder) -> np.ndarray:
    return np.concatenate([np.array(Image.open(path)).ravel() for path in sorted(folder.glob("*.png"))])


def test_it_learns_and_shows_its_work(trained):
    scores = trained.ask("eval")
    assert scores["val/miou"] == trained.series("val/miou")[-1][1] > 0.7
    assert scores["trivial"]["val/miou"] < 0.2 and trained.series("train/pixel_accuracy")[-1][1] > 0.8
    pictures = {"train/samples", "val/image_truth_prediction", "val/confusion"}
    assert read_python(trained.folder, "images").keys() == pictures


@pytest.mark.parametrize("short_side", [0, 40])
def test_scores_are_scikit_learns_of_the_predicted_masks(trained, root, tmp_path, short_side):
    words = ("--set", f"data.short_side={short_side}")
    ours = trained.ask("eval", *words)
    trained.command("predict", root / "val/images", "--out", tmp_path, *words)
    truth, predicted = read_masks(root / "val/masks"), read_masks(tmp_path / "masks")
    counted = truth[truth != VOID], predicted[truth != VOID]
    by_class = dict(zip(NAMES, jaccard_score(*counted, average=None), strict=True))
    assert ours["by_class"]["iou"] == pytest.approx(by_class, abs=1e-6)
    assert ours["val/miou"] == pytest.approx(jaccard_score(*counted, average="macro"), abs=1e-6)
    assert ours["val/pixel_accuracy"] == pytest.approx(accuracy_score(*counted), abs=1e-6)
    assert 0.6 < ours["val/miou"] < 0.99


def test_a_class_with_no_truth_has_no_score(trained, root, tmp_path):
    shutil.copytree(root / "val", tmp_path / "val")
    for path in (tmp_path / "val/masks").iterdir():
        Image.open(path).point(lambda value: VOID if value == 2 else value).save(path)
    scores = trained.ask("eval", "--data", tmp_path / "val")
    assert scores["by_class"]["iou"].keys() == set(NAMES) - {NAMES[2]}
    for path in (tmp_path / "val/masks").iterdir():
        Image.open(path).point(lambda _: VOID).save(path)
    scores = trained.ask("eval", "--data", tmp_path / "val")
    assert [scores[f"val/{name}"] for name in ("miou", "pixel_accuracy", "loss")] == [None] * 3


def test_predictions_have_each_images_own_size(trained, root, tmp_path):
    image = Image.open(root / "val/images/000.jpg")
    for name, size in {"a/x.png": (1, 1), "b/x.png": (300, 7), "b/y.png": image.size}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image.resize(size).save(tmp_path / name)
    (tmp_path / "b/broken.jpg").write_text("no image")
    out = tmp_path / "out"
    assert "left out 1" in trained.command("predict", tmp_path / "a", tmp_path / "b", "--out", out).stdout
    for folder, mode in {"masks": "L", "overlays": "RGB"}.items():
        written = {
            path.stem: (Image.open(path).size, Image.open(path).mode) for path in (out / folder).glob("*.png")
        }
        assert written == {"x": ((1, 1), mode), "x-2": ((300, 7), mode), "y": (image.size, mode)}
    assert (out / "masks/classes.txt").read_text().split() == NAMES and Image.open(out / "legend.png").height
    mask, overlay = (
        np.array(Image.open(out / folder / "y.png")).astype(int) for folder in ("masks", "overlays")
    )
    tints = 2 * overlay - np.array(image)
    assert all(np.ptp(tints[mask == k], axis=0).max() <= 1 for k in np.unique(mask))


def test_a_data_sets_masks_are_not_written_over(trained, root):
    message = trained.command("predict", root / "val/images", "--out", root / "val", expect=2).stderr
    assert "choose another folder for --out" in message and not (root / "val/overlays").exists()


def test_scores_do_not_depend_on_ranks_or_a_bad_mask(trained, root, tmp_path):
    shutil.copytree(root / "val", tmp_path / "val")
    (tmp_path / "val/masks/001.png").write_text("no mask")
    one = trained.ask("eval", "--data", tmp_path / "val")
    other = trained.ask("eval", "--data", tmp_path / "val", "--set", "run.ranks=2")
    assert (one["val/samples"], one["val/left_out"]) == (8, 1)
    assert all(other[tag] == one[tag] for tag in one if tag.startswith("val/"))


def test_check_counts_the_images_of_each_class(trained, root):
    masks = [np.array(Image.open(path)) for path in (root / "train/masks").iterdir()]
    lines = [line.split() for line in trained.command("check").stdout.splitlines()]
    assert all([str(sum((mask == k).any() for mask in masks)), name] in lines for k, name in enumerate(NAMES))


@pytest.mark.parametrize("ranks", [1, 2])
def test_killing_each_stage_changes_no_bit(new_subject, settings, ranks):
    more = {"loss.dice_weight": 1, "data.accumulate": 2, "run.ranks": ranks, "log.images": ranks == 1}
    subject = new_subject(settings=settings | more)
    subject.start()
    for stage in ("loader", f"trainer.{ranks - 1}", "logger", "checkpointer"):
        subject.kill(stage)
        subject.advance(3)
    subject.assert_unharmed()


def test_the_cuda_backend_on_its_emulation_follows_the_cpu(new_run, settings, emulation):
    more = {"run.steps": 3, "run.ranks": 1, "data.batch": 2, "optimizer.lr": 1e-4, "data.short_side": 24}
    more |= {"loss.dice_weight": 1, "loss.class_weights": [1, 2, 3, 4]}
    cpu, cuda = (new_run(device, settings | more | {"run.device": device}) for device in ("cpu", "cuda"))
    cpu.train()
    cuda.train(env=emulation)
    assert_close_curves(cuda, cpu, "train/loss", "val/loss")


@pytest.mark.heavy
def test_init_makes_data_that_is_learned(tmp_path):
    launch("init", "semantic", tmp_path)
    launch(
        tmp_path / "run.toml",
        *set_options({"run.device": "cpu", "run.threads": 1, "validate.every_epochs": 0}),
    )
    assert read_metrics(tmp_path / "runs/run")[-1]["val/miou"] > 0.6


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"model.arch": "resnet18", "model.backbone": None}, 'takes model.arch = "fpn"'),
        ({"loss.cross_entropy_weight": 0}, "both 0"),
        ({"loss.class_weights": [1, 2]}, "has 4 classes"),
    ],
)
def test_settings_that_do_not_fit_are_refused(new_run, settings, changes, complaint):
    assert complaint in new_run(settings=settings | changes).train(expect=2).stderr
