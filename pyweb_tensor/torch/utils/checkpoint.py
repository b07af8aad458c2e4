"""Trading time for memory: a function's gradient keeps only its inputs, and computes the rest."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor.torch._names import missing

__all__ = ["checkpoint", "checkpoint_sequential", "noop_context_fn"]


def noop_context_fn() -> tuple[Any, Any]:
    """Contexts for the call and for its repetition, which do nothing."""
    return nullcontext(), nullcontext()


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[Any, Any]] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`pw.checkpoint(function)(*args, **kwargs)`. Only the ops are repeated, and not the Python."""
    with context_fn()[0]:
        return pw.checkpoint(function)(*args, **kwargs)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply functions in turn, in equal segments, of which all but the last are checkpointed."""
    listed = list(functions)
    if not 1 <= segments <= len(listed):
        raise ValueError(f"checkpoint_sequential: segments is 1 to {len(listed)}, got {segments}")
    size = len(listed) // segments
    for at in range(segments - 1):
        input = checkpoint(_in_turn, listed[at * size : (at + 1) * size], input)
    return _in_turn(listed[(segments - 1) * size :], input)


def _in_turn(functions: list[Callable[[Any], Any]], x: Any) -> Any:
    for function in functions:
        x = function(x)
    return x


__getattr__ = partial(missing, "torch.utils.checkpoint")
