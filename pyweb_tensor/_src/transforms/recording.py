"""The first call of a jitted function, which builds one graph on tracers and runs nothing."""

import gc
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from pyweb_tensor._src.autograd.tape import TapeNode, refuse
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.graph.dtypes import Array, defaults, scoped_spelling
from pyweb_tensor._src.graph.errors import JitError
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.modes import caller, modes, open_recordings, recording_into
from pyweb_tensor._src.graph.node import Node, next_serial
from pyweb_tensor._src.graph.primitives.elementwise import KEPT
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.pytree import build, leaves, map_leaves, structure_of
from pyweb_tensor._src.graph.storage import Placeholder
from pyweb_tensor._src.graph.symbolic import HostProgram, SymbolicScalar, fixed
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.tensor.handle import Handle, VirtualOwner, layout_of, node_of, root_of, write
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.effects import depends_on

NO_GRADIENT = (
    "no gradient flows into or out of a jitted function; call backward() inside it, or "
    ".detach() the tensor"
)


class Arguments:
    """The arguments of a jitted call: what selects a recording, and what is a run-time value.

    `key` has the structure, shapes and dtypes; `owners` and `numbers` have the rest.
    """

    def __init__(self, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        self.owners: list[Handle] = []
        self.numbers: list[Any] = []
        self.objects: list[Any] = []  # Those that are passed on as they are, such as a model.
        self.is_tracked = False  # A gradient may have to flow out of the call.
        self.copies: list[tuple[Tensor | Array, Tensor, int]] = []  # (given, copy, serial)
        self._args = [structure_of(x, self._describe) for x in args]
        self._options = structure_of(options, self._describe) if options else None
        self.key = (
            *self._args,
            self._options,
            modes.tracks_gradients,
            scoped_spelling.get() or defaults.of_pw,
        )

    def rebuilt(
        self, tracers: list[Node], numbers: list[SymbolicScalar]
    ) -> tuple[Any, Any, list[Tensor]]:
        """The arguments and options again, from other values, and the new owners of those."""
        owners: list[Tensor] = []
        make = partial(_rebuilt, iter(tracers), iter(numbers), owners)
        args = tuple(build(structure, make) for structure in self._args)
        return args, build(self._options, make) if self._options else {}, owners

    def uncopied(self, owners: list[Handle]) -> list[Handle]:
        """`owners`, in which a copy of part of another of them is replaced by that one."""
        for given, copy, _ in self.copies:
            if isinstance(given, Tensor) and id(root := root_of(given)) in map(id, owners):
                owners = [root if owner is copy else owner for owner in owners]
        return owners

    def write_back(self) -> None:
        for given, copy, serial in self.copies:
            if copy._node.serial == serial:
                continue
            if isinstance(given, Tensor):
                write(given, layout_of(given), node_of(copy))
            else:
                given[...] = copy.numpy()

    def _describe(self, x: Any) -> tuple[Any, ...]:
        if isinstance(x, Tensor):
            return self._tensor(x)
        if type(x) in (int, float):
            self.numbers.append(x)
            return "number", type(x)
        if type(x) is SymbolicScalar:
            return self._describe(fixed(x))
        if isinstance(x, np.ndarray):
            return self._stood_for(x, Tensor(x))
        if isinstance(x, (np.int64, np.float64)):  # These are weak, as Python's numbers are.
            return self._describe(x.item())
        if isinstance(x, (np.integer, np.floating)):
            self.numbers.append(x)
            return "number", type(x)
        if not isinstance(x, Hashable):
            raise TypeError(
                f"jit: cannot tell when a {type(x).__name__} argument has changed; pass tensors, "
                "numbers and hashable values, or lists, tuples and dicts of them"
            )
        self.objects.append(x)
        return "fixed", type(x), x

    def _stood_for(self, given: Tensor | Array, copy: Tensor) -> tuple[Any, ...]:
        self.copies.append((given, copy, copy._node.serial))
        return self._tensor(copy)

    def _tensor(self, x: Tensor) -> tuple[Any, ...]:
        owner = x if x._base is None else x._base
        whole, view = owner._node, None
        if (whole.tape is not None or x is not owner) and x.requires_grad:
            if x.is_leaf:
                return "leaf", Same(x)  # Its `grad` belongs to this very object.
            self.is_tracked = modes.tracks_gradients
        if x._base is not None:
            device = whole.device or devices.default
            # A virtual owner has no node to swap, and a plan in chunks depends on the offset.
            if isinstance(owner, VirtualOwner) or (
                device and device.target.needs_chunks(whole.nbytes)
            ):
                return self._stood_for(x, x.detach().copy())
            self.numbers.append(x._view.offset)
            view = View(x._view.shape, x._view.strides)
        self.owners.append(owner)
        is_scalar = not whole.shape and x._is_scalar
        return "array", type(x), view, is_scalar, whole.shape, whole.dtype


def _rebuilt(
    tracers: Iterator[Node], numbers: Iterator[Any], owners: list[Tensor], description: Any
) -> Any:
    match description:
        case "number", _:
            return next(numbers)
        case "leaf", same:
            return same.target()
        case "array", kind, view, is_scalar, _, _:
            owner = kind._wrap(next(tracers))
            owners.append(owner)
            if view is not None:
                return owner._viewed(view._replace(offset=next(numbers)))
            if not is_scalar:
                owner._is_array = True
            return owner
    return description[-1]


class Same:
    """Equal to another only for the same object, which it does not keep alive."""

    def __init__(self, target: Any) -> None:
        self.target = ref(target)
        self._id = id(target)

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and self.target() is other.target()


class Input(NamedTuple):
    """A tensor that existed before the call: an argument, or one that the function reached."""

    owner: Handle
    original: Node
    tracer: Node
    fetch: Callable[[], Any] | None  # How a replay finds the owner, unless it is an argument.


class Recording:
    """While it is `modes.recording`, tensors report here.

    It changes no tensor that existed before, since other threads and tasks can see those. Their
    nodes and gradients are kept here instead, until `keep_effects` or a replay hands them over.
    """

    def __init__(self, arguments: Arguments, named: Collection[int]) -> None:
        """`named` has the ids of the owners that the function can reach other than as a `grad`."""
        self.caller: Any = caller()  # None once it is closed.
        self.program = HostProgram()
        self.inputs: list[Input] = []
        self.grads_read: dict[int, Tensor | None] = {}  # By owner, those from before the call.
        self.result: Any = None
        self.is_resolved = False
        self._arguments = arguments
        self._named = named
        self._start = next_serial()
        self._holders: list[Handle] = []  # For each input, what has its node in the function.
        self._captured: dict[int, Handle] = {}  # Those holders, by their owners' ids.
        self._grads: dict[int, tuple[Tensor, Tensor | None]] = {}  # (owner, grad), by the id.
        self._made: dict[int, ref[Handle]] = {}  # By id.
        self._renewed: list[Tensor] = []

    @property
    def finals(self) -> list[Node]:
        """What each input had when the function returned."""
        return [holder._node for holder in self._holders]

    def run(self, function: Callable[..., Any]) -> None:
        """Call the function. Its tensors are left lazy, whether it returns or raises."""
        open_recordings.append(self)
        with recording_into(self):
            holders = [self._add(owner, None) for owner in self._arguments.owners]
            numbers = [self.program.argument(number) for number in self._arguments.numbers]
            args, options, owners = self._arguments.rebuilt([x._node for x in holders], numbers)
            self._holders[: len(owners)] = owners
            given = leaves((args, options))
            result = function(*args, **options)
            _check_unchanged(given, leaves((args, options)))
            # Handles of our own take the place of the function's, which should now all die.
            self.result = map_leaves(self._renew, result)
            for owner, grad in self.written_grads():
                self._grads[id(owner)] = owner, self._renew(grad)
            self._holders[: len(owners)] = [_holder_of(node_of(owner)) for owner in owners]

    def capture(self, owner: Handle) -> Handle:
        """What has the owner's node while the function runs."""
        if (holder := self._captured.get(id(owner))) is not None:
            return holder
        if not isinstance(owner, Tensor) or 0 in owner._node.shape:
            return owner
        if self._has_made(owner) and owner._node.serial > self._start:
            return owner
        return self._add(owner, ref(owner))

    def note_made(self, tensor: Handle) -> None:
        self._made[id(tensor)] = ref(tensor)

    def adopt(self, tensor: Tensor) -> None:
        """Treat a tensor that was just made, from no other, as if it had existed before."""
        self._made.pop(id(tensor), None)
        self._add(tensor, ref(tensor))

    def grad_of(self, tensor: Tensor) -> Tensor | None:
        if id(tensor) in self._grads:
            return self._grads[id(tensor)][1]
        fetch = partial(_grad_of, ref(tensor))
        grad = fetch()
        if not self._has_made(tensor):
            self._grads[id(tensor)], self.grads_read[id(tensor)] = (tensor, grad), grad
            if grad is None:
                depends_on(lambda: fetch() is None)
                return None
            if id(grad) in self._captured or id(grad) in self._named:  # One input serves both ways.
                weak = ref(grad)
                depends_on(lambda: fetch() is weak())
            if id(grad) not in self._captured:
                self._add(grad, fetch)
        return grad

    def set_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
        if self._has_made(tensor):
            tensor._grad = grad
        else:
            self._grads[id(tensor)] = tensor, grad

    def written_grads(self) -> list[tuple[Tensor, Tensor | None]]:
        """Each older tensor that no longer has the `grad` that it had, and its new one."""
        return [
            (owner, grad)
            for owner, grad in self._grads.values()
            if grad is not self.grads_read.get(id(owner), ...)
        ]

    def keeps_tensors(self) -> bool:
        """Whether the function stored a new tensor somewhere, which a replay could not do."""
        others = [self._made[key] for key in self._made.keys() - set(map(id, self._renewed))]
        if any(made() is not None for made in others):
            gc.collect()
        return any(made() is not None for made in others)

    def check_aliases(self) -> None:
        written = [a is not b.tracer for a, b in zip(self.finals, self.inputs, strict=True)]
        check_aliases(self._arguments.uncopied([given.owner for given in self.inputs]), written)

    def close(self) -> None:
        self.caller = self.program.caller = None
        self._resolve()
        if self in open_recordings:
            open_recordings.remove(self)

    def keep_effects(self) -> None:
        """Leave the tensors as a call without `jit` would have."""
        for tensor, grad in self.written_grads():
            tensor._grad = grad
        for (owner, _, tracer, fetch), final in zip(self.inputs, self.finals, strict=True):
            if final is not tracer and fetch is None:
                write(owner, layout_of(owner), untracked(final), settle=False)
            elif final is not tracer:
                owner._node = final

    def _resolve(self) -> None:
        """Let each tracer stand for its tensor's real value. No plan can be made after that."""
        self.is_resolved = True
        for _, original, tracer, _ in self.inputs:
            if type(tracer.value) is Placeholder:
                tracer.op, tracer.srcs, tracer.value = KEPT, (original,), None

    def _has_made(self, tensor: Handle) -> bool:
        made = self._made.get(id(tensor))
        return made is not None and made() is tensor

    def _add(self, owner: Handle, fetch: Callable[[], Any] | None) -> Handle:
        with lock:  # So that no replay in another thread is overwriting the node.
            original = owner._node
            if 0 in original.shape:
                tracer = untracked(original)
            else:
                tracer = Node(BUFFER, (), original.shape, original.dtype, original.device, 0)
                tracer.value = Placeholder(self._resolve)
            if original.tape is not None and fetch is not None:
                tracer.tape = original.tape if original.tape.is_leaf else dead_end(tracer)
            holder = _holder_of(tracer)
            self.inputs.append(Input(owner, original, tracer, fetch))
            self._holders.append(holder)
            if fetch is not None:
                self._captured[id(owner)] = holder
        return holder

    def _renew(self, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        fresh = x._wrap(node_of(x))
        if not x._is_scalar:
            fresh._is_array = True
        self._renewed.append(fresh)
        return fresh


def _holder_of(node: Node) -> Handle:
    holder = Handle()
    holder._base, holder._node = None, node
    return holder


def dead_end(node: Node) -> TapeNode:
    """A tape node that raises if a gradient reaches it."""
    return TapeNode(node, ((TapeNode(node, ()), (refuse, NO_GRADIENT)),))


def check_aliases(owners: list[Handle], written: list[bool]) -> None:
    counts = Counter(map(id, owners))
    if any(is_written and counts[id(x)] > 1 for x, is_written in zip(owners, written, strict=True)):
        raise JitError(
            "jit: the function writes to a tensor that it also gets in another way, as an argument "
            "or from outside; pass a .copy(), or reach it in one way only"
        )


def _check_unchanged(before: list[Any], after: list[Any]) -> None:
    """The function gets copies of lists and dicts, so the caller would never see a change."""
    if list(map(id, before)) != list(map(id, after)):
        raise JitError(
            "jit: the function changes a list or a dict that it was passed, which a replay cannot "
            'do; return the new items, or write into a tensor, as in `params["w"][...] = new`'
        )


def _grad_of(weak: "ref[Tensor]") -> Tensor | None:
    return getattr(weak(), "_grad", None)
