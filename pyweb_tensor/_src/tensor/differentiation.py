"""Backward passes that start from tensors, and what the derivatives of functions share."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias, cast

from pyweb_tensor._src.autograd.backward import gradients, reachable, seed_for
from pyweb_tensor._src.autograd.routes import stop_on
from pyweb_tensor._src.autograd.tape import TapeNode, watched
from pyweb_tensor._src.graph.errors import CannotBlockError, DTypeError, GradientError, ShapeError
from pyweb_tensor._src.graph.functions.views import copy, untracked, update, view_of
from pyweb_tensor._src.graph.modes import (
    is_recording,
    is_tracing,
    modes,
    open_recordings,
    refuse_in_jit,
    tracking,
)
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.notes import notes
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.flush import backend_of, flush_blocking
from pyweb_tensor._src.runtime.reading import prefetch
from pyweb_tensor._src.tensor.handle import (
    Handle,
    VirtualOwner,
    node_of,
    owner_of,
    tape_of,
    to_node,
)

# A `Tensor`, which cannot be named here, since its `backward` calls this module.
AnyTensor: TypeAlias = Any

MANY_PARAMETERS = 16  # From here on, a first step that is planned like the rest saves time.
_PRODUCTS = ("dot", "convolution")
_HOOK_IN_JIT = "a tensor's hook has to run at each backward pass; remove the hook"


def backward(
    outputs: Sequence[AnyTensor],
    seeds: Sequence[Any],
    retain: bool | None,
    create_graph: bool,
    inputs: Sequence[AnyTensor] | None = None,
) -> None:
    """Add the gradients to the `grad` of each leaf, or else of each of the `inputs`."""
    seeded = _seeded("backward", outputs, seeds)
    if len(seeded) == 1 and not seeded[0][0].shape and not is_recording():
        _start_loss(seeded[0][0])
    # A transform may refuse the gradients, and then has to leave the tape as it was.
    retain = is_tracing() or (create_graph if retain is None else retain)
    for x in inputs or ():
        x.retain_grad()
    targets = None if inputs is None else {tape_node_of("backward", x) for x in inputs}
    found = gradients(seeded, targets, retain, create_graph)
    roots = [node for node, _ in seeded]
    with tracking(create_graph):
        for tape_node in list(found):
            g, owner = found.pop(tape_node), tape_node.owner() if tape_node.owner else None
            if owner is not None and owner.requires_grad:
                roots.append(_accumulate(owner, g if owner._base is None else _own_part(owner, g)))
                for hook in [*(tape_node.hooks or ())]:
                    if isinstance(hook, _FinalHook):
                        hook.function(owner)
            del g
    if notes.running and not is_recording():
        roots += _running_statistics()
        notes.running = {}
    backlog.start(roots)  # Or else every activation would stay until the optimizer runs.


def _start_loss(loss: Node) -> None:
    """Let the device run a network's forward pass while Python builds the backward one.

    Its products keep their operands in memory anyway. Other graphs gain more by fusing with their
    gradients. A read of the loss then need not wait for the rest of the step.
    """
    for tape_node in reachable([loss.tape]):
        if getattr(tape_node.op, "name", None) in _PRODUCTS:
            if loss.device is None:
                _store_model(loss)
            _expect_more(loss)
            backlog.start([loss])
            prefetch(loss)
            return


def _store_model(loss: Node) -> None:
    """Store a large model's first values, so that its first step has the plans of all the rest."""
    owners = [x.owner() for x in reachable([loss.tape]) if x.is_leaf and x.owner]
    nodes = [owner_of(x)._node for x in owners if x is not None]
    if len(nodes) >= MANY_PARAMETERS:
        for statistic in _running_statistics():
            while statistic.op is COPY:
                statistic = statistic.srcs[0]
            nodes += statistic.srcs[:1]  # Its value before this step.
        _expect_more(loss)
        with suppress(CannotBlockError):
            flush_blocking([node for node in nodes if node.device is None])


def _running_statistics() -> list[Node]:
    return [owner_of(x)._node for weak in notes.running.values() if (x := weak()) is not None]


def _expect_more(loss: Node) -> None:
    if backend := backend_of([loss]):
        backend.expect_more()


def tape_node_of(name: str, x: AnyTensor) -> TapeNode:
    """Where a tensor's gradient passes. For a view, that is in the shape of its owner."""
    whole = owner_of(x)._node
    if x._base is None:
        return cast("TapeNode", whole.tape)
    if isinstance(x._base, VirtualOwner) or not getattr(x, "_via", None):
        raise GradientError(
            f"{name}: this view has no gradient of its own; use a copy of it from the start"
        )
    return stop_on(x._via, whole)


def _own_part(x: AnyTensor, g: Node) -> Node:
    return g if x._base is None else view_of(g, x._view)


def add_hook(x: AnyTensor, hook: Callable[[AnyTensor], Any]) -> Callable[[], None]:
    """Have `hook` see, and perhaps replace, each gradient of `x`. The result takes it off."""
    tape_node = tape_node_of("register_hook", x)
    wrap, view = x._wrap, None if x._base is None else View(*x._view)

    def call(g: Node) -> Node:
        refuse_in_jit(_HOOK_IN_JIT)
        part = g if view is None else view_of(g, view)
        returned = hook(given := wrap(copy(part)))
        new = node_of(given if returned is None else returned)
        if (new.shape, new.dtype) != (part.shape, part.dtype):
            raise GradientError(
                f"a hook got a {part.dtype} gradient of shape {part.shape}, and returned one of "
                f"{new.dtype} and {new.shape}"
            )
        return new if view is None else update(g, view, new)

    return _hooked(tape_node, call)


class _FinalHook:
    """It leaves the gradient as it is, and `backward` calls its function later."""

    def __init__(self, function: Callable[[AnyTensor], None]) -> None:
        self.function = function

    def __call__(self, g: Node) -> Node:
        refuse_in_jit(_HOOK_IN_JIT)
        return g


def add_final_hook(x: AnyTensor, hook: Callable[[AnyTensor], None]) -> Callable[[], None]:
    """Have `hook` called with a leaf whose `grad` has just changed. The result takes it off."""
    return _hooked(tape_of(x), _FinalHook(hook))


def _hooked(tape_node: TapeNode, call: Callable[[Node], Node]) -> Callable[[], None]:
    refuse_in_jit("it registers a hook on a tensor; do that outside the function")
    hooks = tape_node.hooks = [] if tape_node.hooks is None else tape_node.hooks
    hooks.append(call)
    modes.leaf_hooks += tape_node.is_leaf
    return lambda: hooks.remove(call) if call in hooks else None


def _accumulate(owner: AnyTensor, g: Node) -> Node:
    """Add to a tensor's `grad`, and give the new value of that."""
    before = owner.grad
    if before is None and not open_recordings:  # It fits, so it is spared the setter's checks.
        owner._grad = first = owner._wrap(copy(g))
        first._is_array = True
        return cast("Node", first._node)
    if before is None:
        owner.grad = owner._wrap(copy(g))
    elif modes.tracks_gradients:
        owner.grad = before + owner._wrap(g)
    else:
        before += owner._wrap(g)
    return node_of(owner.grad)


def gradients_by(
    outputs: Sequence[AnyTensor],
    inputs: Sequence[AnyTensor],
    seeds: Sequence[Any],
    retain: bool | None,
    create_graph: bool,
) -> list[AnyTensor | None]:
    """The gradient by each input, or None where the outputs do not depend on it."""
    for at, x in enumerate(inputs):
        if not x.requires_grad:
            raise GradientError(f"grad: input {at} does not require a gradient")
    targets = [tape_node_of(f"grad: input {at}", x) for at, x in enumerate(inputs)]
    seeded = _seeded("grad", outputs, seeds)
    found = gradients(
        seeded, set(targets), create_graph if retain is None else retain, create_graph
    )
    with tracking(create_graph):
        return [
            x._wrap(copy(_own_part(x, found[tape_node]))) if tape_node in found else None
            for x, tape_node in zip(inputs, targets, strict=True)
        ]


def _seeded(
    name: str, outputs: Sequence[AnyTensor], seeds: Sequence[Any]
) -> list[tuple[Node, Node]]:
    pairs = []
    for output, seed in zip(outputs, seeds, strict=True):
        if not output.requires_grad:
            raise GradientError(
                f"{name}: this tensor depends on none that requires a gradient; pass "
                "requires_grad=True when making one, and compute outside no_grad()"
            )
        with tracking(True):
            value = node_of(output)
        if seed is not None:
            g = to_node(seed, value.dtype)
        elif value.size != 1:
            raise ShapeError(
                f"{name}: the tensor has shape {value.shape}; reduce it to one element with "
                ".sum() or .mean(), or pass a gradient"
            )
        elif value.dtype.kind == "c":
            raise DTypeError(f"{name}: the tensor is {value.dtype}; take abs() or .real first")
        else:
            g = seed_for(value)
        if g.shape != value.shape:
            raise ShapeError(f"{name}: the gradient has shape {g.shape}, not {value.shape}")
        if value.tape is not None:
            pairs.append((value, g))
    return pairs


class Differentiation:
    """One call of a function to differentiate. While it exists, it owns its inputs' tape nodes."""

    requires_grad = False  # So that `backward` leaves no `grad` here.

    def __init__(self) -> None:
        self.watched: set[TapeNode] = set()

    def watch(self, x: Node) -> Node:
        value = watched(x)
        value.tape.owner = weakref.ref(self)
        self.watched.add(value.tape)
        return value

    def is_nested(self, returned: Any) -> bool:
        """Whether something else may want the gradients of what the function returned."""
        if not modes.tracks_gradients:
            return False
        tensors: list[AnyTensor] = [x for x in leaves(returned) if isinstance(x, Handle)]
        tape_nodes = reachable([tape_of(x) for x in tensors if x.requires_grad])
        owners = (tape_node.owner() for tape_node in tape_nodes if tape_node.owner)
        return any(owner is not None and owner is not self for owner in owners)


def released(tree: Any) -> Any:
    """The same values, in tensors that are not tracked."""

    def untracked_tensor(x: AnyTensor) -> AnyTensor:
        is_tracked = isinstance(x, Handle) and tape_of(x) is not None
        return x._wrap(untracked(node_of(x))) if is_tracked and x.requires_grad else x

    return map_leaves(untracked_tensor, tree)


def positions_of(name: str, argnums: int | Sequence[int], count: int) -> list[int]:
    """Which of `count` arguments `argnums` means."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-count <= at < count for at in positions):
        raise TypeError(f"{name}: argnums is {argnums}, but {count} arguments were given")
    return [at % count for at in positions]
