"""The arguments of a jitted call: what selects a recording, and what is a run-time value."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any
from weakref import ref

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, defaults
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.pytree import build, structure_of
from pyweb_tensor._src.graph.symbolic import SymbolicScalar, fixed
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.tensor.handle import Handle, VirtualOwner, layout_of, node_of, root_of, write
from pyweb_tensor._src.tensor.tensor import Tensor


class Arguments:
    """`key` has the structure, shapes and dtypes; `owners` and `numbers` have the rest."""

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
            defaults.real,
            defaults.integer,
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
