"""`launch import` from each kind of source, and the converter as pip installs it."""

import json
import subprocess
import sys

import pytest
import torch
import torchvision
from harness import ROOT, Run, launch, make_class_folders
from safetensors import safe_open
from safetensors.torch import load_file

OWN = """
from torch import nn

def build(width=4):
    return nn.Sequential(nn.Conv2d(3, width, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 5))

def sorting():
    return nn.Sequential(type("Sort", (nn.Module,), {"forward": lambda _, x: x.sort().values})(), build())
"""


def run_import(source, file, *words, **options):
    return launch("import", source, file, *words, env={"PYTHON": sys.executable}, **options)


def description_of(file):
    with safe_open(file, "pt") as opened:
        return json.loads(opened.metadata()["network"])


def test_ones_own_module_trains_and_loads_back(tmp_path):
    (tmp_path / "my net.py").write_text(OWN)
    said = run_import(
        "my net.py:build", "net.safetensors", "--size", "40x48", "--set", "width=6", cwd=tmp_path
    ).stdout
    assert (
        said == "Wrote net.safetensors: my net.py:build, 203 parameters, "
        "for images of 40 x 48 or any size from 32 on\n"
    )

    settings = {"data.train": make_class_folders(tmp_path / "data", 4), "model.network": "net.safetensors"}
    run = Run(tmp_path, "run", settings | {"model.arch": None, "data.size": 32, "run.steps": 2})
    run.train()
    run.command("export", tmp_path / "trained.safetensors")
    scope = {}
    exec(OWN, scope)
    model = scope["build"](6)
    model[-1] = torch.nn.Linear(6, 3)
    model.load_state_dict(load_file(tmp_path / "trained.safetensors"), strict=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("own.py:sorting", "launch: the module 0 uses sort, which a network file cannot hold"),
        *(
            pytest.param(*row, marks=pytest.mark.long)
            for row in [
                ("own.py:absent", "own.py has no function absent"),
                ("resnet18", "is no source; write timm:NAME"),
                ("torchvision:resnet19", "cannot make torchvision:resnet19"),
            ]
        ),
    ],
)
def test_refusals(tmp_path, source, message):
    (tmp_path / "own.py").write_text(OWN)
    assert message in run_import(source, "file", "--size", 8, cwd=tmp_path, expect=2).stderr
    assert not (tmp_path / "file").exists()


@pytest.mark.long
def test_torchvision_gives_its_preprocessing(tmp_path):
    run_import("torchvision:mobilenet_v3_small", tmp_path / "file", "--random", "--classes", 4)
    torchvision.models.mobilenet_v3_small(num_classes=4).load_state_dict(
        load_file(tmp_path / "file"), strict=True
    )
    preprocessing = description_of(tmp_path / "file")["preprocessing"]
    assert (preprocessing["size"], preprocessing["crop_fraction"]) == ([224, 224], 0.875)


@pytest.mark.long
def test_a_vit_of_timms_is_built_for_the_size(tmp_path):
    run_import(
        "timm:vit_tiny_patch16_224",
        tmp_path / "file",
        "--random",
        "--size",
        48,
        "--set",
        "drop_path_rate=0.1",
    )
    description = description_of(tmp_path / "file")
    published = {"mean": [0.5] * 3, "std": [0.5] * 3, "crop_fraction": 0.9, "interpolation": "bicubic"}
    assert description["preprocessing"] == {"size": [48, 48], **published}
    assert any(step["op"] == "uniform" for step in description["train"]["steps"])


@pytest.mark.long
@pytest.mark.parametrize(
    ("source", "words", "gives", "crop_fraction"),
    [
        ("timm:resnet18.a1_in1k", ["--features"], "features", 0.95),
        ("hf:facebook/dinov2-small", [], "logits", 0.875),
        ("hf:microsoft/resnet-50", ["--features", "--size", 96], "features", 0.875),
        ("hf:google/vit-base-patch16-224", ["--size", 64, "--classes", 3], "logits", 1),
    ],
)
def test_published_networks(tmp_path, source, words, gives, crop_fraction):
    done = run_import(source, tmp_path / "file", *words, expect=None)
    if "cannot make" in done.stderr:
        pytest.skip(f"Hugging Face cannot be reached: {done.stderr}")
    assert done.returncode == 0, done.stderr
    description = description_of(tmp_path / "file")
    assert (description["gives"], description["preprocessing"]["crop_fraction"]) == (gives, crop_fraction)


@pytest.mark.long
def test_pip_installs_the_converter(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path, ROOT], check=True
    )
    script = f"{OWN}\nimport millrace\nmillrace.export(build(), 'file', size=8)\nprint(millrace.__file__)"
    said = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    assert said.stdout.startswith(str(tmp_path))
    assert description_of(tmp_path / "file")["heads"] == ["3"]
