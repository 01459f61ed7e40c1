"""What each tensor holds, as steps, however it is viewed and overwritten.

Following the flow of data alone would miss a write through a view, whose result nobody reads. So a step
belongs to a block of memory, and a view is a way to make its own step from that one.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from millrace import steps
from millrace.errors import Unsupported
from millrace.steps import Step


def block_of(tensor: Tensor) -> int:
    address: int = tensor.untyped_storage()._cdata
    return address


@dataclass
class Block:
    root: Tensor  # the tensor that it was made for
    step: Step
    is_state: bool


@dataclass
class View:
    tensor: Tensor  # held, so that its id is not used again
    parent: Tensor
    remake: Callable[[], Step]
    step: Step | None = None
    made_from: Step | None = None


def _put_back(view: Step, new: Step) -> Step:
    """What a view's source becomes when `new` is written to the view."""
    whole, attributes = view.source, view.attributes
    if view.op == "reshape":
        return steps.reshape(new, whole.shape)
    if view.op == "permute":
        return steps.permute(new, (attributes["axes"].index(axis) for axis in range(view.rank)))
    if view.op == "slice" and attributes["stride"] == 1:
        axis, first, end = attributes["axis"], attributes["first"], attributes["first"] + attributes["count"]
        before, after = steps.cut(whole, axis, 0, first), steps.cut(whole, axis, end, whole.shape[axis] - end)
        return steps.concat([before, new, after], axis)
    raise Unsupported("a write through a view that skips, repeats or detaches elements")


class Memory:
    """A block is live if it depends on the image, the module's state or a draw. Any other is a constant."""

    def __init__(self) -> None:
        self.blocks: dict[int, Block] = {}
        self.views: dict[int, View] = {}

    def is_live(self, tensor: Tensor) -> bool:
        return block_of(tensor) in self.blocks

    def is_state(self, tensor: Tensor) -> bool:
        return self.is_live(tensor) and self.blocks[block_of(tensor)].is_state

    def bind(self, root: Tensor, step: Step, is_state: bool = False) -> None:
        self.blocks[block_of(root)] = Block(root, step, is_state)

    def add_view(self, tensor: Tensor, parent: Tensor, remake: Callable[[], Step]) -> None:
        self.views[id(tensor)] = View(tensor, parent, remake)

    def read(self, tensor: Tensor) -> Step:
        block = self.blocks.get(block_of(tensor))
        if not block:
            return steps.constant(tensor)
        if tensor is block.root:
            return block.step
        view = self.views.get(id(tensor))
        if not view:
            return steps.refused(tensor.shape, "a view that was made out of PyTorch's sight")
        if not view.step or view.made_from is not block.step:
            view.step, view.made_from = view.remake(), block.step
        return view.step

    def write(self, tensor: Tensor, new: Step) -> None:
        root = tensor
        while id(root) in self.views:
            root = self.views[id(root)].parent
        if not self.is_live(root):
            self.bind(root, steps.constant(root))
        block = self.blocks[block_of(root)]
        block.step.value = None
        view = self.read(tensor)
        try:
            while view is not block.step and view.inputs:
                view, new = view.source, _put_back(view, new)
            block.step = new if view is block.step else view
        except Unsupported as reason:
            block.step = steps.refused(root.shape, str(reason))
