"""`torch.compile`, which is `pw.jit`."""

from typing import Any


def compile(model: Any = None, **hints: Any) -> Any:
    """`model` itself, whose ops are fused anyway."""
    return (lambda model: model) if model is None else model
