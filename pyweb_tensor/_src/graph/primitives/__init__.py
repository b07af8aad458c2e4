"""The primitives: each op's reference, scalar expressions and gradient. Nodes are built on them."""

from collections.abc import Callable
from typing import Any, TypeAlias

# A `Node`, which this layer knows only by its operators and methods.
Value: TypeAlias = Any

# A vector-Jacobian product, as `(function, *saved)`. The backward pass calls `function(g, *saved)`
# with the node's gradient. The result may still be broadcast or promoted.
VJP: TypeAlias = tuple[Any, ...]
# `rule(node, at)` runs when a node is made, for each tracked source `node.srcs[at]`. Saved nodes
# stay in memory until the backward pass, so a rule saves as few as it can. It may save `node`
# itself, but its function must not close over any node.
Rule: TypeAlias = Callable[[Value, int], VJP]

# The gradient of an elementwise op: a function for each operand, or just one if there is only one.
# See `elementwise_rule`.
Gradient: TypeAlias = Callable[..., Value] | tuple[Callable[..., Value], ...]

_OPERANDS = {"x": 0, "y": 1, "z": 2, "out": None}


class Op:
    """What a node computes. Instances are compared by identity; the name is only for display."""

    # Its rule for `vmap`, unless that is in `graph/batching/`, which says how to write one.
    batch: Callable[..., Any] | None = None
    # `rebuild(*srcs, arg)` makes its node when a `Graph` is applied, if a copy will not do.
    rebuild: Callable[..., Value] | None = None
    # Whether it starts with its first source in the result's buffer.
    in_place = False
    # Whether a 64-bit result is its own choice, which a user could not avoid if warned of it.
    is_always_wide = False

    def __init__(self, name: str, rule: Rule | None = None) -> None:
        self.name = name
        self.rule = rule  # Its gradient, unless that is in `autograd/rules.py`.

    def __repr__(self) -> str:
        return self.name


def elementwise_rule(gradient: Gradient) -> Rule:
    """The rule for functions of `g`, the result's gradient, and of whatever else they need.

    Their other parameters' names say what to save: the operands `x`, `y` and `z`, or the result
    `out`. So `lambda g, out: g * out` is the gradient of `exp`, and keeps no operand in memory.
    """
    functions = gradient if isinstance(gradient, tuple) else (gradient,)
    codes = [function.__code__ for function in functions]
    needs = [[_OPERANDS[name] for name in code.co_varnames[1 : code.co_argcount]] for code in codes]

    def rule(node: Value, at: int) -> VJP:
        vjp: VJP = (functions[at],)
        for need in needs[at]:
            vjp += (node if need is None else node.srcs[need],)
        return vjp

    return rule


def same(g: Value) -> Value:
    return g


def zero(g: Value) -> Value:
    return g.zeros()


def where(condition: Value, a: Value, b: Value) -> Value:
    return condition.where(a, b)
