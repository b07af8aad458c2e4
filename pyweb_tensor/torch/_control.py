"""Branches and loops as functions. They are Python's own, so each reads its condition."""

from collections.abc import Callable, Sequence
from typing import Any


def cond(
    pred: Any,
    true_fn: Callable[..., Any],
    false_fn: Callable[..., Any],
    operands: Sequence[Any] = (),
) -> Any:
    """`true_fn(*operands)` if `pred` is true, or else `false_fn(*operands)`."""
    return (true_fn if pred else false_fn)(*_listed("cond", operands))


def while_loop(
    cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]
) -> Any:
    """Do `carried = body_fn(*carried)` for as long as `cond_fn(*carried)` is true."""
    carried = carried_inputs
    while cond_fn(*_listed("while_loop", carried)):
        carried = body_fn(*carried)
    return carried


def _listed(name: str, operands: Any) -> Sequence[Any]:
    if not isinstance(operands, (tuple, list)):
        raise RuntimeError(f"{name}: expected a tuple of operands, got a {type(operands).__name__}")
    return operands
