"""Times a PyTorch step: the whole of it, or only its convolutions and matrix products."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
PRODUCTS = {aten.convolution, aten.convolution_backward, aten.mm, aten.addmm, aten.bmm}
RATE_FACTOR = 0.01  # on the learning rate of a timed step, so that no weights diverge on random data


class Recorder(TorchDispatchMode):
    """Keeps each such call with its operands, in the layouts that the step gave them."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], Any]] = []

    def __torch_dispatch__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = partial(function, *args, **(kwargs or {}))
        if function.overloadpacket in PRODUCTS:
            self.calls.append(call)
        return call()


def convolutions_of(step: Callable[[], object]) -> Callable[[], None]:
    with Recorder() as recorder:
        step()

    def replay() -> None:
        with torch.no_grad():
            for call in recorder.calls:
                call()

    return replay


def steps_per_second(step: Callable[[], object], options: argparse.Namespace) -> float:
    if options.convolutions:
        step = convolutions_of(step)
    for count in (options.warm_up, options.steps):  # the second round is the one that counts
        start = time.perf_counter()
        for _ in range(count):
            step()
        if options.device == "cuda":
            torch.cuda.synchronize()
    return float(options.steps / (time.perf_counter() - start))


def prepare_torch(seed: int, options: argparse.Namespace) -> None:
    torch.manual_seed(seed)
    torch.backends.cudnn.benchmark = True
    if options.threads:
        torch.set_num_threads(options.threads)


def add_timing_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--threads", type=int, help="compute threads; by default PyTorch's choice")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--channels-first", action="store_true", help="keep PyTorch's default layout")
    parser.add_argument("--convolutions", action="store_true", help="time only those and matrix products")
    parser.add_argument("--warm-up", type=int, default=3, help="steps that are not timed")
    parser.add_argument("--steps", type=int, default=10, help="steps that are timed")
