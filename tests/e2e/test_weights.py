"""Checkpoints, `launch export` and model.weights, against the real safetensors package."""

import ctypes
import json
import pickle
import shutil

import numpy as np
import pytest
from harness import CLASSES, assert_same_tensors, launch, model_of
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

# One step that moves nothing, so that its checkpoint shows what was loaded.
STILL = {"run.steps": 1, "optimizer.lr": 0, "model.frozen_bn": True}


def floats_of(tensors: dict) -> dict:
    return {name: value for name, value in tensors.items() if value.dtype.kind == "f"}


@pytest.fixture
def weights(trained) -> dict:
    return floats_of(model_of(trained.tensors()))


def test_a_checkpoint_describes_itself(trained):
    metadata = trained.metadata()
    assert (metadata["format"], metadata["format_version"], metadata["step"]) == ("millrace", "1", "20")
    assert json.loads(metadata["classes"]) == sorted(CLASSES)
    assert {name.split(".")[0] for name in trained.tensors()} == {"model", "optimizer", "state"}
    assert trained.tensors()["model.conv1.weight"].shape == (8, 3, 3, 3)
    scores = trained.series("val/top1")
    best_step, best_score = max(scores, key=lambda point: point[1])
    best = trained.metadata("best")
    assert (int(best["step"]), float(best["score"])) == (best_step, best_score)


def test_the_checksum_is_as_documented(trained):
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.argtypes, xxh3.restype = (ctypes.c_char_p, ctypes.c_size_t), ctypes.c_uint64
    stated = trained.metadata()["checksum"]
    blanked = trained.checkpoint().read_bytes().replace(stated.encode(), b"xxh3:" + 16 * b"0")
    assert stated == f"xxh3:{xxh3(blanked, len(blanked)):016x}"


@pytest.mark.parametrize("choice", [None, "best", "last", 20])
def test_export_holds_the_model_alone(trained, tmp_path, choice):
    file = tmp_path / "new" / "model.safetensors"
    named = trained.checkpoint(choice) if isinstance(choice, int) else choice
    trained.command("export", file, *(["--checkpoint", named] if choice else []))
    assert_same_tensors(load_file(file), model_of(trained.tensors(choice or "best")))
    with safe_open(file, "numpy") as exported:
        assert exported.metadata().keys() == {"format", "step", "classes"}


def test_export_replaces_only_weights(trained, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    for precious in (notes, trained.checkpoint("best")):
        before = precious.read_bytes()
        assert "would be lost" in trained.command("export", precious, expect=2).stderr
        assert precious.read_bytes() == before
    assert "a folder" in trained.command("export", tmp_path, expect=2).stderr
    for _ in range(2):
        trained.command("export", tmp_path / "model.safetensors")


def test_no_file_is_named_as_a_format_that_it_is_not(trained, tmp_path):
    for name in ("model.pt", "model.TFLITE", "model.pth.tar", "model.npz", "model.png"):
        assert ".safetensors" in trained.command("export", tmp_path / "new" / name, expect=2).stderr
    assert ".png" in trained.command("check", "--out", tmp_path / "samples.jpg", expect=2).stderr
    assert ".mrz" in trained.command("encode", trained.file, tmp_path / "image.avif", expect=2).stderr
    assert list(tmp_path.iterdir()) == []
    for name in ("model", "model.v2", "tmp.Xk3f9a"):
        trained.command("export", tmp_path / name)
        assert load_file(tmp_path / name)


def test_a_checkpoint_in_the_wrong_place_is_told_the_right_one(trained, dataset, tmp_path):
    best = trained.checkpoint("best")
    for words in (
        ("predict", best, dataset, "--out", tmp_path),
        ("predict", trained.file, best, dataset, "--out", tmp_path),
        ("eval", best),
        ("export", best, tmp_path / "model.safetensors"),
    ):
        message = launch(*words, expect=2).stderr
        assert f"--checkpoint {best}" in message and "TOML" not in message
    assert "--from" in launch(best, expect=2).stderr
    assert (
        "not a run"
        in launch("predict", dataset / "val/red/000.jpg", best, "--out", tmp_path, expect=2).stderr
    )


def test_a_copied_run_folder_stands_alone(trained, tmp_path):
    copy = shutil.copytree(trained.folder, tmp_path / "copy", symlinks=True)
    assert not [path for path in copy.rglob("*") if path.is_symlink()]
    launch(copy, "--set", "run.steps=22")
    assert "step 22" in launch("export", copy, tmp_path / "model.safetensors", "--checkpoint", "last").stdout
    assert trained.metadata()["step"] == "20"


@pytest.mark.parametrize(("kind", "prefix"), [(np.float32, ""), (np.float16, "module."), (np.float64, "")])
def test_weights_load_in_any_float_type(new_run, weights, tmp_path, kind, prefix):
    stored = {name: value.astype(kind) for name, value in weights.items()}
    save_file({prefix + name: value for name, value in stored.items()}, tmp_path / "w.safetensors")
    run = new_run(settings=STILL | {"model.weights": "w.safetensors"})
    run.train()
    expected = {name: value.astype(np.float32) for name, value in stored.items()}
    assert_same_tensors(floats_of(model_of(run.tensors())), expected)


def test_weights_load_from_a_checkpoint(new_run, trained, weights):
    run = new_run(settings=STILL | {"model.weights": trained.checkpoint()})
    run.train()
    assert_same_tensors(floats_of(model_of(run.tensors())), weights)


def test_a_head_of_another_size_starts_afresh(new_run, weights, tmp_path):
    head = {"fc.weight": np.ones((1000, 32), np.float32), "fc.bias": np.ones(1000, np.float32)}
    save_file(weights | head, tmp_path / "w.safetensors")
    run = new_run(settings=STILL | {"model.weights": "w.safetensors"})
    done = run.train()
    assert "afresh" in done.stdout + done.stderr
    loaded = model_of(run.tensors())
    assert loaded["fc.bias"].shape == (3,) and not (loaded["fc.bias"] == 1).any()
    assert (loaded["conv1.weight"] == weights["conv1.weight"]).all()


def test_other_mismatches_are_listed(new_run, weights, tmp_path):
    del weights["bn1.bias"]
    weights |= {"conv1.weight": np.zeros((8, 3, 7, 7), np.float32), "extra.weight": np.zeros(1, np.float32)}
    save_file(weights, tmp_path / "w.safetensors")
    message = new_run(settings={"model.weights": "w.safetensors"}).train(expect=2).stderr
    assert message.count("model.weights") == 1
    assert "conv1.weight: [8, 3, 7, 7] in the file, [8, 3, 3, 3] in the model" in message
    assert "bn1.bias: missing from the file" in message
    assert "extra.weight: not in the model" in message


def test_a_pickle_is_explained(new_run, weights, tmp_path):
    (tmp_path / "w.pth").write_bytes(pickle.dumps(weights))
    message = new_run(settings={"model.weights": "w.pth"}).train(expect=2).stderr
    assert "w.pth is a PyTorch pickle" in message and "save_file" in message


def test_positions_follow_their_grid_and_not_their_count(new_run, tmp_path):
    """Grids of 1 x 4, 4 x 1 and 2 x 2 patches all have four positions."""

    def started(name, size, weights=None):
        vit = {"model.arch": "vit_tiny", "model.freeze": ["blocks.*"], "data.val": None, "data.batch": 2}
        run = new_run(name, STILL | vit | {"data.size": size, "model.weights": weights})
        run.train()
        return run, run.tensors()["model.pos_embed"][0, 1:]

    wide, line = started("wide", [16, 64])
    wide.command("export", tmp_path / "wide.safetensors")
    assert np.array_equal(started("same", [16, 64], tmp_path / "wide.safetensors")[1], line)
    for name, weights in (("export", tmp_path / "wide.safetensors"), ("checkpoint", wide.checkpoint("last"))):
        square = started(name, 32, weights)[1].reshape(2, 2, -1)
        assert np.allclose(square[0], square[1])  # one row has become two
        assert not np.allclose(square[0, 0], square[0, 1])
