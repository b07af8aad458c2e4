"""Gradients of ops that move elements."""

from pyweb_tensor._src.autograd.cotangents import Patch, Scattered, unview
from pyweb_tensor._src.graph.functions.creation import constant
from pyweb_tensor._src.graph.functions.elementwise import binary
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.views import update, view_of
from pyweb_tensor._src.graph.node import VJP, Node, Rule
from pyweb_tensor._src.graph.primitives.elementwise import ADD
from pyweb_tensor._src.graph.primitives.movement import Padding
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View, dense


def _strides_of(node: Node) -> View:
    view: View = node.arg
    return View(view.shape, view.strides, view.offset + node.value)


def _view(node: Node, at: int) -> VJP:
    return unview, _strides_of(node), node.srcs[0].shape


def _update(node: Node, at: int) -> VJP:
    return view_of if at else _erased, _strides_of(node)


def _erased(g: Node, view: View) -> Node:
    return update(g, view, constant(0, g.dtype))


def _concatenate(node: Node, at: int) -> VJP:
    return view_of, node.arg[at]


def _pad(node: Node, at: int) -> VJP:
    return _unpadded, node.arg, node.srcs[0].shape


def _unpadded(g: Node, padding: Padding, shape: Shape) -> Node | list[Patch]:
    strides = dense(g.shape).strides
    start = sum(width * stride for width, stride in zip(padding.widths, strides, strict=True))
    return unview(view_of(g, View(padding.view.shape, strides, start)), padding.view, shape)


def _gather(node: Node, at: int) -> VJP:
    return _scattered, node.srcs[1], node.arg[0]


def _scattered(g: Node, positions: Node, start: int) -> Scattered:
    return Scattered(_add_at, binary(ADD, positions, start) if start else positions, g)


def _add_at(total: Node | None, positions: Node, g: Node, shape: Shape) -> Node:
    return accumulate_at(ADD, total or constant(0, g.dtype, shape, g.device), positions, g)


RULES: dict[str, Rule] = {
    "view": _view,
    "update": _update,
    "concatenate": _concatenate,
    "pad": _pad,
    "gather": _gather,
}
