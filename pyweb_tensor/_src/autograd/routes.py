"""The gradient of a view, which has no tape node of its own: each use of it reads its owner.

A view may have a route, with which its uses mark their tape nodes. Once the view's gradient is
wanted, the route gets a stop: a tape node of the owner's shape, through which a backward pass sends
the gradients of those uses, earlier and later ones alike. Until then a route costs next to nothing.
"""

from fractions import Fraction
from typing import Any, TypeAlias

from pyweb_tensor._src.autograd.tape import TapeNode, link_to
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives import same

# The route of the view that this one was taken from or None, its serial number, and then, once it
# has a stop, that and the owner's tape node. It is a list, since making one calls no Python.
Route: TypeAlias = list[Any]


def stop_on(route: Route, whole: Node) -> TapeNode:
    """Where the gradients from a view of `whole` meet."""
    if route[3:] != [whole.tape]:
        stop = TapeNode(whole, ((link_to(whole), (same,)),))
        # After the owner and the views that it was taken from, but before any use.
        stop.serial = whole.tape.serial + Fraction(route[1], route[1] + 1)
        stop.via = route[0]
        route[2:] = stop, whole.tape
    found: TapeNode = route[2]
    return found


def next_stop(route: Route | None, owner: TapeNode) -> TapeNode | None:
    """The first stop on the way to the owner's tape node."""
    while route:
        if len(route) > 2 and route[3] is owner:
            stop: TapeNode = route[2]
            return stop
        route = route[0]
    return None
