"""Moves any module's biases a little, until no activation's input is within rounding of a kink.

On the wrong side of one, a gradient differs by far more than rounding, and neither program is at fault.
"""

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

KINKS = {
    **dict.fromkeys(["relu", "relu_", "leaky_relu", "prelu"], (0,)),
    **dict.fromkeys(["relu6", "hardtanh"], (0, 6)),
    **dict.fromkeys(["hardswish", "hardsigmoid"], (-3, 3)),
}
REACH = 0.03


def best_shifts(rows, kinks):
    """For each row, the middle of the widest gap between the shifts that would put a value on a kink."""
    shifts = []
    for row in rows:
        bad = torch.cat([kink - row for kink in kinks])
        ends = torch.cat([bad[bad.abs() < REACH], torch.tensor([-REACH, REACH])]).sort().values
        widest = ends.diff().argmax()
        shifts.append(ends[widest : widest + 2].mean())
    return torch.stack(shifts)


def axis_shifted_by(bias, x):
    """The axis of x to which the bias is simply added, if there is one."""
    weights = torch.ones_like(x).cumsum(
        0
    )  # not alike for all samples, since drop-path scales each its own way
    (slopes,) = torch.autograd.grad(x, bias, weights, retain_graph=True, allow_unused=True)
    is_added = slopes is not None and torch.allclose(slopes, weights.sum() / len(bias), rtol=1e-3)
    return next((axis for axis in (1, x.dim() - 1) if is_added and x.shape[axis] == len(bias)), None)


class Nudging(TorchFunctionMode):
    """Within it, a forward pass of `model` changes the biases, and goes on as it will with the new ones."""

    def __init__(self, model):
        super().__init__()
        self.latest = None
        for module in model.modules():
            bias = getattr(module, "bias", None)
            if isinstance(bias, nn.Parameter) and bias.dim() == 1 and bias.requires_grad:
                module.register_forward_pre_hook(lambda module, _: setattr(self, "latest", module.bias))

    def __torch_function__(self, func, _, args=(), kwargs=None):
        kinks = KINKS.get(getattr(func, "__name__", ""))
        if kinks and self.latest is not None and args[0].requires_grad:
            x, bias, self.latest = args[0], self.latest, None
            if axis := axis_shifted_by(bias, x):
                shifts = best_shifts(x.detach().movedim(axis, 0).reshape(len(bias), -1), kinks)
                bias.data.add_(shifts)
                x.data.movedim(axis, -1).add_(shifts)
        return func(*args, **(kwargs or {}))
