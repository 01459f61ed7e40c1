"""Runs the driver: Millrace's learner on given weights and samples."""

import itertools
import os
import shutil
import subprocess

import pytest
import torch
from harness import BUILD, write_settings
from safetensors.torch import load_file, save_file

DRIVER_SECONDS = 600


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", choices=["cpu", "cuda"], help="where Millrace computes")
    parser.addoption("--driver", help="the driver program, if it is not the build folder's")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Results(dict):
    """What one rank had after one step; driver.c lists the names."""

    def under(self, prefix):
        return {name.removeprefix(prefix): value for name, value in self.items() if name.startswith(prefix)}

    @property
    def gradients(self):
        return {name: value / self["train/loss_scale"] for name, value in self.under("gradient.").items()}


@pytest.fixture
def millrace(request, device, tmp_path):
    """millrace(case, {key: value}) runs the case's steps and returns a function of (step, rank)."""
    driver = request.config.getoption("--driver") or BUILD / "tests/parity/driver"
    defaults = {"MILLRACE_CUDA_DIR": str(BUILD / "libexec/millrace"), "OMP_WAIT_POLICY": "passive"}
    folders = (tmp_path / str(number) for number in itertools.count())

    def run(case, overrides=None):
        folder = next(folders)
        folder.mkdir()
        settings = {
            "run.device": device,
            "run.precision": "fp32",
            "run.ranks": 1,
            "run.threads": 1,
            "data.train": "unused",
            **case.settings,
            **(overrides or {}),
        }
        if case.model is not None and not {"model.weights", "model.network"} & settings.keys():
            save_file(case.model.state_dict(), folder / "weights.safetensors")
            settings["model.weights"] = "weights.safetensors"
        write_settings(folder / "run.toml", settings)
        save_file(case.samples, folder / "samples.safetensors", {"classes": str(case.classes), **case.notes})
        command = [driver, folder / "run.toml", folder / "samples.safetensors", folder]
        subprocess.run(command, check=True, env=defaults | os.environ, timeout=DRIVER_SECONDS)

        def results(step, rank=0):
            return Results(load_file(folder / f"{step}.{rank}.safetensors"))

        results.folder = folder
        return results

    yield run
    shutil.rmtree(tmp_path)  # the deep models leave gigabytes
