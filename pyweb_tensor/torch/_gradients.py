"""A tensor's side of autograd: hooks, retained gradients and `grad_fn`."""

# mypy: disable-error-code="override, assignment"

from collections.abc import Callable
from functools import cache
from typing import Any, Self
from weakref import ref

from pyweb_tensor._src.graph.errors import DTypeError, GradientError
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.tensor.handle import base_of, owner_of, tape_of
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor._src.tensor.tying import tie
from pyweb_tensor.torch._base import TensorBase

# PyTorch's names, by the ops of a function's graph from the last one back. The longest match wins.
_NAMES = {
    "add dot": "Addmm", "add convolution": "Convolution", "dot": "Mm", "subtract": "Sub",
    "multiply": "Mul", "divide": "Div", "power": "Pow", "negative": "Neg", "absolute": "Abs",
    "divide sum": "Mean", "divide sum mse_loss": "MseLoss",
    "divide sum binary_cross_entropy": "BinaryCrossEntropy", "copy": "Clone",
    "divide sum binary_cross_entropy_with_logits": "BinaryCrossEntropyWithLogits",
    "concatenate": "Cat", "concatenate view": "Stack", "gather": "Index", "scan": "Cumsum",
    "max_pool": "MaxPool2DWithIndices",
    "clip": "ClampBackward1", "max": "MaxBackward1", "min": "MinBackward1", "update": "CopySlices",
}  # fmt: skip

_plain_grad: Any = vars(PlainTensor)["grad"]


class GradFn:
    """The op that made a tensor, as far as its name and its sources."""

    def __init__(self, tape_node: Any) -> None:
        self._tape_node = tape_node

    def name(self) -> str:
        """That of its class."""
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple["GradFn", int], ...]:
        """The same for each source that requires a gradient, until a backward pass frees them."""
        return tuple((_grad_fn(source), 0) for source in _sources(self._tape_node))

    @property
    def variable(self) -> Any:
        """The leaf, in an `AccumulateGrad`."""
        if not self._tape_node.is_leaf:
            raise AttributeError(f"{self.name()} has no variable")
        return self._tape_node.owner()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._tape_node is self._tape_node

    def __hash__(self) -> int:
        return id(self._tape_node)

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self._tape_node):#x}>"


class _ViewFn(GradFn):
    @property
    def next_functions(self) -> tuple[tuple[GradFn, int], ...]:
        return ((_grad_fn(self._tape_node), 0),)


@cache
def _class_named(name: str, base: type = GradFn) -> Any:
    return type(name, (base,), {})


def _parents(tape_node: Any) -> list[Any]:
    return [link.tape if type(link) is Node else link for link, _ in tape_node.edges or ()]


def _sources(tape_node: Any) -> list[Any]:
    """The nearest tape nodes that tensors have had. Those between are a function's own."""
    found = []
    for parent in _parents(tape_node):
        found += [parent] if parent.has_tensor else _sources(parent)
    return found


def _grad_fn(tape_node: Any) -> Any:
    if tape_node.is_leaf:
        return _class_named("AccumulateGrad")(tape_node)
    if isinstance(tape_node.op, str):
        return _class_named(tape_node.op)(tape_node)
    chain, inner = [tape_node.op.name], tape_node
    while len(chain) < 4 and (parents := _parents(inner)) and not (inner := parents[0]).has_tensor:
        chain.append(getattr(inner.op, "name", ""))
    keys = [" ".join(chain[:count]) for count in range(len(chain), 0, -1)]
    plain = "ToCopy" if chain[0].startswith("to_") else chain[0].title().replace("_", "")
    name = next((_NAMES[key] for key in keys if key in _NAMES), plain)
    if name in ("Sum", "Mean") and tape_node.shape:
        name += "Backward1"
    elif name == "Mm":
        name = {0: "Dot", 1: "Mv", 2: "Mm"}.get(len(tape_node.shape), "Bmm")
    is_whole = "Backward" in name or name == "CopySlices"
    return _class_named(name if is_whole else f"{name}Backward0")(tape_node)


def _view_name(x: TensorBase) -> str:
    """A guess from the strides, since a view does not remember how it was taken."""
    view, whole = x._view, dense(base_of(x)._node.shape)
    if any(n > 1 and not step for n, step in zip(view.shape, view.strides, strict=True)):
        return "Expand"
    if not view.covers(base_of(x)._node.size):
        return "Select" if len(view.shape) < len(whole.shape) else "Slice"
    if view.is_dense:
        kept = [n for n in view.shape if n != 1] == [n for n in whole.shape if n != 1]
        change = (len(view.shape) - len(whole.shape)) * kept
        return "Unsqueeze" if change > 0 else "Squeeze" if change < 0 else "View"
    return "Permute"


class RemovableHandle:
    """A registered hook. `remove()`, or the end of a `with` block, takes it off."""

    def __init__(self, remove: Callable[[], None]) -> None:
        self.remove = remove

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


class Gradients(TensorBase):
    __slots__ = ()

    def _set_grad(self, value: Any) -> None:
        _plain_grad.__set__(self, value)
        if value is not None and value._base is not None:  # Its `grad` is a copy of the view.
            tie(self.grad, value._base, value._view)

    grad = property(_plain_grad.fget, _set_grad, doc=_plain_grad.__doc__)

    @property
    def grad_fn(self) -> GradFn | None:
        """`None` for a leaf, or else an object that stands for the op which made it."""
        if self.is_leaf:
            return None
        if self._base is None:
            found: GradFn = _grad_fn(tape_of(self))
        else:
            found = _class_named(f"{_view_name(self)}Backward0", _ViewFn)(tape_of(self))
        return found

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Start or stop tracking gradients."""
        if requires_grad and self.dtype.kind not in "fc":
            raise DTypeError(f"requires_grad: {self.dtype} has no gradients; convert with .float()")
        return super().requires_grad_(requires_grad)

    def _tape_node(self, name: str) -> Any:
        from pyweb_tensor._src.tensor.differentiation import tape_node_of

        if not self.requires_grad:
            raise GradientError(f"{name}: this tensor does not require a gradient")
        return tape_node_of(name, self)

    @property
    def retains_grad(self) -> bool:
        """Whether it is no leaf, and yet gets a `grad`."""
        if self.is_leaf or (self._base is not None and len(getattr(self, "_via", None) or ()) < 3):
            return False
        owner = self._tape_node("retains_grad").owner
        return owner is not None and owner() is self

    def retain_grad(self) -> None:
        """Have `backward` fill in `grad`, though this is no leaf. Earlier uses count too."""
        tape_node = self._tape_node("retain_grad")
        if self._base is not None:
            tape_node.owner = ref(self)
        elif not self.retains_grad:
            super().retain_grad()

    def register_hook(self, hook: Callable[[Any], Any]) -> RemovableHandle:
        """Have `hook` called with each gradient of this tensor. What it returns replaces that."""
        from pyweb_tensor._src.tensor.differentiation import add_hook

        self._tape_node("register_hook")
        return RemovableHandle(add_hook(self, hook))

    def register_post_accumulate_grad_hook(self, hook: Callable[[Any], None]) -> RemovableHandle:
        """Have `hook` called with this leaf, each time that `backward` has added to its `grad`."""
        from pyweb_tensor._src.tensor.differentiation import add_final_hook

        if not self._tape_node("register_post_accumulate_grad_hook").is_leaf:
            raise GradientError("register_post_accumulate_grad_hook: this tensor is no leaf")
        return RemovableHandle(add_final_hook(self, hook))

    def backward(
        self,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Add its gradient by each leaf, or by each of `inputs`, to that tensor's `grad`."""
        from pyweb_tensor._src.tensor.differentiation import backward

        inputs = [inputs] if isinstance(inputs, TensorBase) else inputs and [*inputs]
        backward([self], [gradient], retain_graph, create_graph, inputs)

    @property
    def _version(self) -> int:
        """A number that every write changes."""
        return owner_of(self)._node.serial
