"""Mapping a function over an axis, as one graph for the whole batch."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from itertools import compress
from operator import index
from typing import Any

from pyweb_tensor._src.graph.batching import Batched, evaluate, stacked
from pyweb_tensor._src.graph.batching.rules import sample
from pyweb_tensor._src.graph.dtypes import int32
from pyweb_tensor._src.graph.errors import AxisError, JitError
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.views import pad_with_zeros, permuted, uncopied
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.pytree import leaves
from pyweb_tensor._src.tensor.handle import layout_of, node_of, root_of, write
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.tracers import Signature, signature_of
from pyweb_tensor._src.transforms.tracing import Sparse, Traced, draw_apart, spread, trace_nodes
from pyweb_tensor._src.transforms.trees import Leaf, Tree, common_size, flatten, value_of


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """Turn a function of one sample into one of a batch, with no Python for each sample.

    The function is called once, on tensors that have no values to read. Each sample gets random
    draws of its own.

    Args:
        fun: Takes and returns tensors, or dicts, lists and tuples of them.
        in_axes: The axis to map over, or `None` for what all samples share: one for all the
            positional arguments, or a tuple with one, or a tree of them, for each. Keyword
            arguments are mapped over their first axis.
        out_axes: Likewise where the results get that axis. `None` is for one that all share.
        axis_size: The number of samples, which is needed if no argument is mapped.
    """
    if not callable(fun):
        raise TypeError(f"vmap: expected a function, got a {type(fun).__name__}")
    for name, axes in (("in_axes", in_axes), ("out_axes", out_axes)):
        if not all(axis is None or hasattr(axis, "__index__") for axis in leaves(axes)):
            raise TypeError(f"vmap: {name} can hold only ints and None, got {axes!r}")
    if isinstance(in_axes, dict):
        raise TypeError("vmap: in_axes needs an entry for each argument; put the dict in a tuple")
    if axis_size is not None and index(axis_size) < 0:
        raise ValueError(f"vmap: axis_size cannot be negative, got {axis_size}")

    @wraps(fun)
    def mapped(*args: Any, **options: Any) -> Any:
        given, named = Tree(args), Tree(options)
        axes = given.spread("vmap: in_axes", in_axes) + named.spread("", 0)
        paths = [f"args{path}" for path in given.paths()] + [f"kwargs{p}" for p in named.paths()]
        items = [x for x in leaves((args, options)) if x is not None]
        batches = {
            path: _batch_first(f"vmap: {path}", value_of(f"vmap: {path}", x), axis)
            for path, x, axis in zip(paths, items, axes, strict=True)
            if axis is not None
        }
        returned = []
        written: list[int] = []  # The positions of the items that the function writes to.

        def on_sample(tracers: list[Node]) -> list[Node]:
            mapped_at = [at for at, axis in enumerate(axes) if axis is not None]
            samples = dict(zip(mapped_at, tracers, strict=True))
            tensors: dict[int, Tensor] = {}

            def argument(leaf: Leaf, at: int) -> Any:
                return tensors.setdefault(at, leaf.of(samples[at])) if at in samples else items[at]

            args_, options_ = Tree((args, options)).filled(range(len(items)), argument)
            outputs, tree = flatten("vmap: the result", fun(*args_, **options_))
            returned.append(tree)
            after = {at: node_of(x) for at, x in tensors.items()}
            written.extend(at for at, y in after.items() if uncopied(y) is not samples[at])
            for at in written:
                _check_writable(paths[at], at, items)
            return [*[after[at] for at in written], *outputs]

        size = _common_size(batches, axis_size)
        results = map_nodes("vmap", on_sample, [*batches.values()], size)
        for at in written:
            write(items[at], layout_of(items[at]), _placed("vmap", results.pop(0), axes[at], size))
        tree = returned[0]
        places = zip(tree.paths(), results, tree.spread("vmap: out_axes", out_axes), strict=True)
        return tree.build([_placed(f"vmap: result{p}", y, axis, size) for p, y, axis in places])

    return mapped


def _check_writable(path: str, at: int, items: list[Any]) -> None:
    """The function's write to a mapped argument reaches the caller's tensor after the call."""
    if not isinstance(items[at], Tensor):
        raise JitError(f"vmap: the function writes to {path}, which is no tensor; make it one")
    root = root_of(items[at])
    is_given_twice = sum(isinstance(x, Tensor) and root_of(x) is root for x in items) > 1
    if is_given_twice or id(root) in modes.recording.outside:
        raise JitError(
            f"vmap: the function writes to {path}, and also reaches that tensor in another way, "
            "where the write would not show; pass a .copy()"
        )


def _axis(what: str, axis: Any, rank: int, shape: tuple[int, ...]) -> int:
    if not -rank <= index(axis) < rank:
        raise AxisError(
            f"{what} has shape {shape}, and so no axis {axis} for the batch; give another axis, "
            "or None if all samples share it"
        )
    return index(axis) % rank


def _batch_first(what: str, x: Node, axis: Any) -> Node:
    first = _axis(what, axis, len(x.shape), x.shape)
    return permuted(x, [first, *(other for other in range(len(x.shape)) if other != first)])


def _common_size(batches: dict[str, Node], axis_size: int | None) -> int:
    sizes = {path: x.shape[0] for path, x in batches.items()}
    if axis_size is not None:
        sizes["axis_size"] = index(axis_size)
    if not sizes:
        raise ValueError("vmap: no argument is mapped; give an axis in in_axes, or an axis_size")
    return common_size("vmap: the mapped axes have to be of one size, but are", sizes)


def _placed(what: str, y: Batched, axis: Any, size: int) -> Node:
    if axis is None:
        if y.is_batched:
            raise ValueError(f"{what} differs between samples, so its out_axes cannot be None")
        return y.node
    order = [*range(1, len(y.shape) + 1)]
    order.insert(_axis(what, axis, len(y.shape) + 1, y.shape), 0)
    return permuted(stacked(y, size), order)


def map_nodes(
    name: str, function: Callable[[list[Node]], Sequence[Node]], batches: list[Node], size: int
) -> list[Batched]:
    """A function of nodes, over the first axis of each of `batches`. Gradients follow."""
    if not size:  # The shapes come from one sample, which is never computed.
        batches = [pad_with_zeros(x, [(0, 1), *[(0, 0)] * (len(x.shape) - 1)]) for x in batches]
        found = map_nodes(name, function, batches, 1)
        return [Batched(span(y.node, 0, 0, 0), True) if y.is_batched else y for y in found]

    def numbered(tracers: list[Node]) -> Sequence[Node]:
        modes.recording.can_move = True
        draw_apart(tracers.pop())
        return function(tracers)

    inputs = [Batched(x, True) for x in (*batches, iota((size,)))]
    signatures = [*map(_signature, inputs[:-1]), Signature((), int32, None, False)]
    traced = trace_nodes(name, numbered, signatures)
    results, are_batched = _on_batch(traced, inputs, size, [False] * len(traced.outputs))
    return [
        Batched(y if is_batched else sample(y, 0), is_batched)
        for y, is_batched in zip(results, are_batched, strict=True)
    ]


def _signature(x: Batched) -> Signature:
    return signature_of(x.node)._replace(shape=x.shape)


def _on_batch(
    traced: Traced, inputs: list[Batched], size: int, are_summed: list[bool]
) -> tuple[list[Node], list[bool]]:
    """Each output, stacked or summed over the samples; and whether it differs between those.

    The derivatives of the batch are those of one sample, batched in turn.
    """
    graph, every = traced.graph, [*inputs, *(Batched(x, False) for x in traced.captured)]
    outputs = [*zip(graph.outputs, are_summed, strict=True)]
    wanted = [at for at, is_summed in outputs if not is_summed]
    summed = [at for at, is_summed in outputs if is_summed]
    with tracking(False):
        values, sums = evaluate(graph, every, size, wanted, summed)
        results = traced.as_outputs(
            [sums[at] if is_summed else stacked(values[at], size) for at, is_summed in outputs]
        )
    are_batched = [not is_summed and values[at].is_batched for at, is_summed in outputs]
    if not (modes.tracks_gradients and any(traced.is_tracked)):
        return results, are_batched
    saved = {node: values[at] for node, at in traced.saved().items() if at in values}
    are_shared = [not x.is_batched for x in every]

    def through(
        derive: Any, given: Sparse, are_alike: list[bool], to_sum: list[bool], *extra: Batched
    ) -> Sparse:
        pairs = zip(given, are_alike, strict=True)
        seeds = [Batched(g, not is_alike) if g else None for g, is_alike in pairs]
        derived, places = derive([seed and _signature(seed) for seed in seeds])
        sources = [*inputs, *filter(None, seeds), *extra]
        return spread(_on_batch(derived, sources, size, [*compress(to_sum, places)])[0], places)

    def backward(grads: Sparse, *_: Any) -> Sparse:
        kept = {} if modes.tracks_gradients else saved  # A higher order has to see how they arise.
        derive = partial(traced.vjp, saved=[*kept])
        return through(derive, grads, are_summed, are_shared, *kept.values())

    def forward(seeds: Sparse, *_: Any) -> Sparse:
        return through(traced.jvp, seeds, are_shared, are_summed)

    return traced.attach([x.node for x in every], results, backward, forward), are_batched
