"""Hooks: their handles, those that apply to every module, and a call that runs them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, Self

from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.effects import Table

Hook = Callable[..., Any]

_ids = count()


class RemovableHandle:
    """A registered hook. `remove()`, or the end of a `with` block, takes it off again."""

    def __init__(self, hooks_dict: Any, *, extra_dict: Any = None) -> None:
        extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or ()
        self._tables = hooks_dict, *extras
        self.id = next(key for key in _ids if key not in hooks_dict)  # It may have been unpickled.

    def remove(self) -> None:
        """Take the hook off, if it is still on."""
        for table in self._tables:
            table.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def register(
    hooks: Any, hook: Hook, prepend: bool = False, *marks: tuple[Any, bool]
) -> RemovableHandle:
    """Add a hook, and note its id in each table of `marks` whose flag is set."""
    handle = RemovableHandle(hooks, extra_dict=[table for table, _ in marks])
    hooks[handle.id] = hook
    if prepend:
        hooks.move_to_end(handle.id, last=False)
    for table, is_marked in marks:
        if is_marked:
            table[handle.id] = True
    return handle


# The hooks of every module, which run before a module's own.
global_forward_pre, global_forward = Table(), Table()
global_with_kwargs, global_always_called = Table(), Table()
global_backward_pre, global_backward = Table(), Table()
global_registration = {"_parameters": Table(), "_buffers": Table(), "_modules": Table()}


def global_ids() -> tuple[int, ...]:
    """Which hooks every call runs."""
    return (*global_forward_pre, *global_forward, *global_backward_pre, *global_backward)


def call_with_hooks(module: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    result, waiting = None, global_forward | module._forward_hooks

    def after(key: int) -> Any:
        is_named = key in module._forward_hooks_with_kwargs or key in global_with_kwargs
        changed = waiting.pop(key)(module, args, *[options] * is_named, result)
        return result if changed is None else changed

    try:
        for key, hook in (global_forward_pre | module._forward_pre_hooks).items():
            if key in module._forward_pre_hooks_with_kwargs:
                args, options = hook(module, args, options) or (args, options)
            elif (changed := hook(module, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        watcher = _BackwardWatcher(module)
        args = watcher.inputs(args)
        result = module.forward(*args, **options)
        waiting = global_forward | module._forward_hooks
        for key in list(waiting):
            result = after(key)
    except Exception:
        for key in list(waiting):
            if key in module._forward_hooks_always_called or key in global_always_called:
                with suppress(Exception):  # The first error is the one to see.
                    after(key)
        raise
    return watcher.outputs(result)


class _BackwardWatcher:
    """Runs the backward hooks of one call, as the gradients of identities on both its sides."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.pre_hooks = [*global_backward_pre.values(), *module._backward_pre_hooks.values()]
        self.hooks = [*global_backward.values(), *module._backward_hooks.values()]
        self.is_needed = bool(self.pre_hooks or self.hooks) and modes.tracks_gradients
        self.input_count, self.has_tracked_input = 0, False
        self.output_grads: tuple[Any, ...] | None = None

    def inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if not self.is_needed:
            return args
        self.input_count, self.has_tracked_input = len(args), any(map(_is_tracked, args))
        return _watched(args, self._at_inputs)

    def outputs(self, result: Any) -> Any:
        if not self.is_needed:
            return result
        if not isinstance(result, tuple):
            return _watched((result,), self._at_outputs)[0]
        return getattr(result, "_make", tuple)(_watched(result, self._at_outputs))

    def _at_outputs(self, grads: tuple[Any, ...]) -> tuple[Any, ...]:
        for hook in self.pre_hooks:
            grads = _replaced(grads, hook(self.module, grads))
        self.output_grads = grads
        if not self.has_tracked_input:
            self._at_inputs((None,) * self.input_count)
        return grads

    def _at_inputs(self, grads: tuple[Any, ...]) -> tuple[Any, ...]:
        output_grads, self.output_grads = self.output_grads, None
        for hook in () if output_grads is None else self.hooks:
            grads = _replaced(grads, hook(self.module, grads, output_grads))
        return grads


def _replaced(grads: tuple[Any, ...], changed: Sequence[Any] | None) -> tuple[Any, ...]:
    if changed is None:
        return grads
    if isinstance(changed, Tensor) or len(changed) != len(grads):
        raise RuntimeError(f"a backward hook has to return None or a tuple of {len(grads)}")
    return tuple(changed)


def _is_tracked(x: Any) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


def _watched(values: tuple[Any, ...], on_grads: Hook) -> tuple[Any, ...]:
    """The same values, whose gradients pass through `on_grads`: None for one that has none."""
    from pyweb_tensor._src.api.gradients import custom_gradient

    places = [at for at, x in enumerate(values) if _is_tracked(x)]

    def backward(grads: Any, *_: Any) -> list[Any]:
        known = dict(zip(places, grads, strict=True))
        found = on_grads(tuple(map(known.get, range(len(values)))))
        return [found[at] for at in places]

    @custom_gradient(backward)
    def identity(*tensors: Any) -> Any:
        return tuple(x.detach() for x in tensors)

    watched = dict(zip(places, identity(*(values[at] for at in places)), strict=True))
    return tuple(watched.get(at, x) for at, x in enumerate(values))
