"""The tasks' losses against PyTorch, and their scores against scikit-learn."""

import pytest
import torch
from oracle import Case, assert_matches_pytorch, loss_of, new_case, split
from sklearn import metrics

LOSSES = {
    "bce": {"loss.kind": "bce"},
    "two_way": {"loss.kind": "two_way"},
    "two_way_warm": {
        "loss.kind": "two_way",
        "loss.positive_temperature": 2.0,
        "loss.negative_temperature": 1.5,
    },
}


def test_label_smoothing_and_the_accuracy_meter(millrace):
    case = new_case(batch=12, classes=3)
    case.settings["loss.label_smoothing"] = 0.1
    results = millrace(case)(1)
    assert_matches_pytorch(results, case)
    hits = results["logits"].argmax(1) == case.samples["label"]
    assert 0 < hits.sum() < 12
    assert float(results["train/top1"]) == pytest.approx(float(hits.float().mean()))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("accumulate", [1, 2])
def test_multilabel_loss(millrace, loss, accumulate):
    case = new_case(batch=9, task="multilabel")
    case.settings |= LOSSES[loss]
    targets = case.samples["target"]
    targets[0], targets[1], targets[:, 2], targets[3:5, 3:5] = 0, 1, 0, -1
    results = millrace(case, {"data.accumulate": accumulate})(1)
    assert_matches_pytorch(results, case, [[rows] for rows in split(case.batch, accumulate)])


def test_a_batch_without_a_positive_has_no_two_way_loss(millrace):
    case = new_case(task="multilabel")
    case.samples["target"][:] = 0
    results = millrace(case, LOSSES["two_way"])(1)
    assert (results["train/loss"], results["train/grad_norm"], results["train/skipped"]) == (0, 0, 0)


def scored(millrace, settings, **samples):
    rows, classes = samples["logits"].shape
    settings = settings | {"model.arch": "resnet_small", "model.width": 2, "data.size": 4, "data.batch": rows}
    case = Case(None, settings, samples, classes)
    return case, {name: float(value) for name, value in millrace(case)(0).items() if "val" in name}


@pytest.mark.parametrize("classes", [3, 12])
def test_classify_scores(millrace, classes):
    labels = torch.randint(0, classes - 1, (200,), dtype=torch.int32) ** 2 % (classes - 1)
    logits = torch.randn(200, classes) + torch.eye(classes)[labels]
    settings = {"run.task": "classify", "loss.label_smoothing": 0.1}
    case, scores = scored(millrace, settings, logits=logits, label=labels)

    top5 = metrics.top_k_accuracy_score(labels, logits, k=5, labels=range(classes)) if classes > 5 else 1
    assert scores["val/top1"] == pytest.approx(metrics.accuracy_score(labels, logits.argmax(1)))
    assert scores["val/top5"] == pytest.approx(top5)
    assert scores["val/loss"] == pytest.approx(float(loss_of(case, logits.double(), case.batch)))
    assert scores["val/samples"] == 200
    present = labels.unique().tolist()
    recalls = metrics.recall_score(labels, logits.argmax(1), labels=present, average=None)
    by_class = {name: value for name, value in scores.items() if name.startswith("val_class/")}
    assert by_class == pytest.approx(
        {f"val_class/top1/{k}": recall for k, recall in zip(present, recalls, strict=True)}
    )

    frequencies = labels.bincount(minlength=classes).double() / 200
    guess = (0.9 * frequencies + 0.1 / classes).log().expand(200, classes)
    assert scores["trivial/val/top1"] == pytest.approx(float(frequencies.max()))
    assert scores["trivial/val/top5"] == pytest.approx(float(frequencies.sort().values[-5:].sum()))
    assert scores["trivial/val/loss"] == pytest.approx(float(loss_of(case, guess, case.batch)))


def precisions(logits, targets):
    """By line, for those that have a positive, leaving out what is unknown."""
    lines = enumerate(zip(logits, targets, strict=True))
    return {k: metrics.average_precision_score(y[y >= 0], x[y >= 0]) for k, (x, y) in lines if (y > 0).any()}


def mean(by_line):
    return sum(by_line.values()) / len(by_line)


@pytest.mark.parametrize(("loss", "tied"), [("bce", False), ("two_way", True), ("two_way_warm", False)])
def test_multilabel_scores(millrace, loss, tied):
    targets = (torch.rand(80, 9) < torch.linspace(0.1, 0.6, 9)).float()
    targets[0], targets[1], targets[:, 2], targets[10:20, 4:6] = 0, 1, 0, -1
    logits = torch.randn(80, 9) + targets
    logits = logits.round() if tied else logits
    case, scores = scored(millrace, {"run.task": "multilabel"} | LOSSES[loss], logits=logits, target=targets)

    by_class = precisions(logits.T, targets.T)
    assert scores["val/map_class"] == pytest.approx(mean(by_class))
    assert scores["val/map_sample"] == pytest.approx(mean(precisions(logits, targets)))
    assert scores["val/loss"] == pytest.approx(float(loss_of(case, logits.double(), case.batch)))
    assert {k: scores.get(f"val_class/ap/{k}") for k in by_class} == pytest.approx(by_class)
    assert "val_class/ap/2" not in scores

    guess = (((targets > 0).sum(0) + 0.5) / ((targets == 0).sum(0) + 0.5)).expand(80, 9)
    assert scores["trivial/val/map_class"] == pytest.approx(mean(precisions(guess.T, targets.T)))
    assert scores["trivial/val/map_sample"] == pytest.approx(mean(precisions(guess, targets)))
