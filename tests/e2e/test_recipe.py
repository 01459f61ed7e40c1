"""Mixing, balance, a growing size, averaged weights, groups, patience and recomputation, from the outside.

tests/parity holds their arithmetic against torchvision, PyTorch and timm."""

import re
import shutil
from collections import Counter

import numpy as np
import pytest
from harness import ROOT, assert_close_curves, assert_same_tensors, launch, model_of, set_options
from loader_driver import photo
from outcome import assert_same_outcome
from PIL import Image
from recipes import RECIPES, WHOLE_RECIPE
from safetensors.numpy import load_file

AUGMENTS = {key.replace(".", "_"): value for key, value in WHOLE_RECIPE.items() if key.startswith("augment.")}


def joined(batches: list[dict], name: str) -> np.ndarray:
    return np.concatenate([batch[name] for batch in batches])


def add_classes(data, *counts: int) -> None:
    for label, count in enumerate(counts):
        for number in range(count):
            data.add(f"train/{label}/{number}.png", image=photo(24, 20, 100 * label + number))


# ---- The loader ----


@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_a_target_is_each_classes_share_of_the_pixels(data, kind):
    for label, colour in enumerate(("red", "lime", "blue")):
        data.add(*(f"train/{label}/{n}.png" for n in range(5)), image=Image.new("RGB", (20, 20), colour))
    batches = data.batches("train", 12, data_batch=7, **{f"augment_{kind}": 1})
    images, targets = joined(batches, "image"), joined(batches, "target")
    np.testing.assert_allclose(images.mean(axis=(1, 2)) / 255, targets, atol=1 / 255)
    assert (targets.max(axis=1) < 0.9).mean() > 0.25
    assert (targets[6::7].max(axis=1) == 1).all()  # the odd one out has no partner
    assert np.isin(images, (0, 255)).all() == (kind == "cutmix")


def test_an_unknown_label_stays_unknown_in_a_mixture(data):
    data.add("0.png", "1.png")
    data.write("train.csv", "image,a,b,c\n0.png,1,-1,0\n1.png,0,1,0\n")
    settings = {"run_task": "multilabel", "data_train": "train.csv", "data_batch": 2, "augment_mixup": 50}
    targets = joined(data.batches("train", 1, **settings), "target")
    assert 0.2 < targets[0, 0] < 0.8 and targets[:, 0].sum() == pytest.approx(1)
    assert targets[:, 1:].tolist() == [[-1, 0]] * 2


def test_threads_and_accumulation_change_no_sample(data):
    add_classes(data, 9, 4, 8)
    data.write("train/1/empty.png", "")
    settings = AUGMENTS | {"data_batch": 11, "data_balance": True}
    del settings["augment_train_size"], settings["augment_grow_epochs"]
    whole = data.batches("train", 6, **settings)
    for passes, threads in ((1, 4), (2, 1), (4, 3), (11, 2)):
        parts = data.batches("train", 6 * passes, data_accumulate=passes, data_threads=threads, **settings)
        for name in ("image", "target", "sample"):
            assert np.array_equal(joined(parts, name), joined(whole, name)), (name, passes)
        assert sum(batch["bad"] for batch in parts) == sum(batch["bad"] for batch in whole) > 0


def test_erased_noise_is_standard_once_normalised(data):
    data.add("train/a/0.png", "train/b/0.png", image=Image.new("RGB", (64, 64)))
    settings = {"data_mean": 0.5, "data_std": 0.1, "augment_erase": 1, "augment_erase_fill": "noise"}
    images = joined(data.batches("train", 1, data_size=64, **settings), "image")
    noise = (images[images > 0] / 255 - 0.5) / 0.1
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.03)


def test_balance_draws_classes_equally_and_their_samples_in_turn(data):
    add_classes(data, 2, 20, 8)
    epochs = data.batches("train", 2, data_batch=30, data_balance=True)
    for epoch in epochs:
        assert Counter(epoch["label"]) == {0: 10, 1: 10, 2: 10}
        assert [len(set(epoch["sample"][epoch["label"] == label])) for label in range(3)] == [2, 10, 8]
    assert set(epochs[0]["sample"]) != set(epochs[1]["sample"])


@pytest.mark.parametrize(("given", "weights"), [("balanced", [2, 2 / 3]), ([3, 1], [2, 2 / 3]), (None, None)])
def test_class_weights_have_a_mean_of_one_over_the_samples(data, given, weights):
    add_classes(data, 2, 6)
    (batch,) = data.batches("train", 1, loss_class_weights=given)
    assert batch.get("class_weight") == pytest.approx(weights)


def test_the_size_grows_in_stages_and_validation_keeps_its_own(data):
    add_classes(data, 4, 4)
    settings = {"data_batch": 4, "data_size": [32, 48], "data_val": "train"}
    settings |= {"augment_train_size": [16, 48], "augment_grow_epochs": 4}
    sizes = [batch["image"].shape[1:3] for batch in data.batches("train", 10, **settings)]
    assert sizes == [(side, side * 3 // 2) for side in (16, 24, 32, 40, 48) for _ in range(2)]
    assert data.batches("val", 1, **settings)[0]["image"].shape[1:3] == (32, 48)


# ---- Whole runs ----


def test_ranks_see_the_same_mixtures(new_run):
    settings = WHOLE_RECIPE | {"model.sync_bn": True, "run.steps": 6, "data.batch": 10}
    one, two = (new_run(f"ranks{ranks}", settings | {"run.ranks": ranks}) for ranks in (1, 2))
    one.train()
    two.train()
    assert_close_curves(two, one, "train/loss", "val/loss")


def test_the_whole_recipe_survives_kills(new_subject):
    subject = new_subject(settings=WHOLE_RECIPE)
    subject.start(until_step=3)
    for stage in ("trainer.0", "loader"):
        subject.kill(stage)
        subject.advance(4)
    subject.assert_unharmed()


def test_the_average_is_scored_and_exported_and_changes_no_training(new_run, trained, tmp_path):
    run = new_run(settings={"model.ema": 0.8})
    run.train()
    tensors, plain = run.tensors(), model_of(trained.tensors())
    own = {name: tensors.get(f"trained.{name}", tensors[f"model.{name}"]) for name in plain}
    assert_same_tensors(own, plain)
    assert run.series("val/loss") != trained.series("val/loss")

    export = tmp_path / "export.safetensors"
    run.command("export", export, "--checkpoint", "last")
    assert_same_tensors(load_file(export), model_of(tensors))
    still = new_run("still", {"model.weights": export, "model.frozen_bn": True, "optimizer.lr": 1e-30})
    still.train("--set", "run.steps=1")
    assert still.series("val/loss")[-1][1] == pytest.approx(run.series("val/loss")[-1][1], rel=1e-5)
    assert run.ask("eval", "--checkpoint", "last")["val/loss"] == pytest.approx(run.series("val/loss")[-1][1])


def test_an_average_that_the_run_is_too_short_for_draws_a_notice(new_run):
    assert "lower model.ema" in new_run(settings={"model.ema": 0.999}).train().stderr


def test_the_head_trains_alone_at_first(new_run):
    run = new_run(settings={"optimizer.head_epochs": 1, "optimizer.kind": "adamw"})
    for step in (1, 6, 7):
        run.train("--stop-at", step)

    def moved(first: int, last: int) -> set[str]:
        before, after = model_of(run.tensors(first)), model_of(run.tensors(last))
        return {name for name in before if name.endswith("weight") and (before[name] != after[name]).any()}

    assert moved(1, 6) == {"fc.weight"}
    assert {"conv1.weight", "bn1.weight", "fc.weight"} < moved(6, 7)


@pytest.mark.parametrize("ranks", [1, 2])
def test_patience_ends_a_run_at_the_same_step_after_a_stop(new_run, ranks):
    settings = {"run.steps": 600, "run.ranks": ranks, "validate.every_steps": 5, "validate.patience": 3}
    reference, run = new_run("reference", settings), new_run("run", settings)
    assert "validate.patience ends the run" in reference.train().stderr
    end = int(reference.metadata("best")["step"]) + 15
    assert (reference.status()["state"], reference.status()["step"]) == ("finished", end)

    run.train("--stop-at", end - 4)
    run.train()
    run.train()
    assert_same_outcome(run, reference)
    run.train("--set", "validate.patience=4")
    assert run.status()["step"] > end


@pytest.mark.parametrize("task", RECIPES)
def test_recomputing_and_averaging_leave_any_tasks_training_alone(new_run, tmp_path, task):
    settings = {"data.val": None} | RECIPES[task](tmp_path / "data") | {"run.steps": 4}
    settings |= {"optimizer.layer_decay": 0.9, "optimizer.decay_norm_bias": False}
    plain = new_run("plain", settings)
    run = new_run("run", settings | {"model.recompute": True, "model.ema": 0.5})
    plain.train()
    run.train()
    assert_close_curves(run, plain, "train/loss", "train/grad_norm", rtol=1e-4)
    assert np.isfinite(run.series("val/loss")).all() and run.series("val/loss") != plain.series("val/loss")


def test_recomputation_saves_memory(new_run):
    run = new_run(settings={"model.blocks": 4, "data.size": 64})

    def megabytes(recompute: str) -> float:
        said = run.command("check", "--set", f"model.recompute={recompute}").stdout
        return float(re.search(r"activations ([\d.]+) MB", said)[1])

    assert megabytes("true") < 0.5 * megabytes("false")


# ---- What check shows and refuses ----


def groups_of(run) -> list[tuple]:
    table = run.command("check").stdout.partition("\ngroup ")[2].partition("\n\n")[0]
    return [tuple(line.replace(",", "").split()[:6]) for line in table.splitlines()[1:]]


@pytest.mark.parametrize(("merge", "bias_decay"), [(False, "0.5"), (True, "0")])
def test_check_shows_groups_and_what_is_frozen(new_run, merge, bias_decay):
    groups = [{"match": "fc.*", "lr": 0.25}, {"match": "*.bias", "lr": 4, "weight_decay": 0}]
    settings = {"optimizer.weight_decay": 0.5, "optimizer.merge_groups": merge, "optimizer.group": groups}
    rows = groups_of(new_run(settings=settings | {"model.freeze": ["conv1.*", "layer*", "bn1.weight"]}))
    assert rows[0] == ("frozen", "-", "-", "1", "216", "conv1.weight")
    assert ("trained", "4", "0", "1", "8", "bn1.bias") in rows
    assert rows[-1][1:3] == ("0.25", bias_decay)


@pytest.mark.parametrize(
    ("arch", "blocks"), [("resnet50", 16), ("efficientnet_b0", 16), ("convnext_tiny", 18), ("vit_tiny", 12)]
)
def test_layer_decay_finds_the_blocks(new_run, arch, blocks):
    rows = groups_of(new_run(settings={"model.arch": arch, "data.size": 32, "optimizer.layer_decay": 0.5}))
    rates = [float(row[1]) for row in rows]
    assert rates == pytest.approx([0.02 * 0.5**depth for depth in range(blocks + 1, -1, -1)], rel=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss.class_weights": [1, 2]}, "has 2 numbers"),
        ({"loss.class_weights": "balance"}, '"balanced"'),
        ({"augment.train_size": [8, 16]}, "augment.grow_epochs"),
        ({"augment.grow_epochs": 2}, "augment.train_size"),
        ({"augment.blur_sigma": [2, 1]}, "smaller number first"),
        ({"augment.mixup_alpha": 1}, 'did you mean "mixup"'),
        ({"validate.patience": 2, "validate.every_epochs": 0}, "counts validations"),
        ({"optimizer.head_epochs": 1, "model.freeze": ["fc.*"]}, "the whole head"),
    ],
)
def test_mistakes_are_named(new_run, settings, message):
    assert message in new_run(settings=settings).command("check", expect=2).stderr


@pytest.mark.parametrize("name", ["resnet50-v2", "deit"])
def test_the_published_recipes_can_be_planned(splits, tmp_path, name):
    file = shutil.copy(ROOT / f"examples/full/{name}.toml", tmp_path)
    said = launch("check", file, *set_options(splits | {"run.device": "cpu", "data.batch": 2})).stdout
    assert "0 cannot be used" in said
