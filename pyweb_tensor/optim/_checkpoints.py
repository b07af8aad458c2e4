"""Checkpoints: a training run's whole state, as a nested structure with a version."""

from collections.abc import Coroutine, Mapping
from contextlib import ExitStack
from os import PathLike
from typing import IO, Any, Protocol

from pyweb_tensor import random
from pyweb_tensor._src.backends.steps import Steps, run_async, run_blocking
from pyweb_tensor._src.graph.errors import DeviceError, FormatError
from pyweb_tensor._src.graph.modes import refuse_in_jit
from pyweb_tensor._src.io import safetensors
from pyweb_tensor._src.io.contents import Contents
from pyweb_tensor._src.io.entries import Loader
from pyweb_tensor._src.io.files import name_of, with_contents
from pyweb_tensor._src.tensor.tensor import Tensor

VERSION_KEY = "pyweb_tensor.checkpoint"
VERSION = "2"
UNCHECKED_VERSION = "1"  # The same, but with no checksum.


File = str | PathLike[str] | IO[bytes]


class Stateful(Protocol):
    """A module, an optimizer, a scheduler, or anything else with their two methods."""

    def state_dict(self) -> Mapping[str, Any]: ...
    def load_state_dict(self, state_dict: Any, /) -> object: ...


def save_checkpoint(
    path: File,
    model: Stateful,
    optimizer: Stateful | None = None,
    scheduler: Stateful | None = None,
    position: Mapping[str, Any] | None = None,
) -> None:
    """Write all that a run needs to resume, with the state of `pw.random`, as one safetensors file.

    `position` is yours, such as `{"epoch": 3}`. A run that is killed leaves the last file whole.
    """
    run_blocking(_write(path, model, optimizer, scheduler, position))


def save_checkpoint_async(
    path: File,
    model: Stateful,
    optimizer: Stateful | None = None,
    scheduler: Stateful | None = None,
    position: Mapping[str, Any] | None = None,
) -> Coroutine[Any, Any, None]:
    """Await `save_checkpoint` of the state as it is at this call. This works on every host."""
    return run_async(_write(path, model, optimizer, scheduler, position))


def load_checkpoint(
    path: File | bytes,
    model: Stateful,
    optimizer: Stateful | None = None,
    scheduler: Stateful | None = None,
) -> dict[str, Any]:
    """Restore these and `pw.random` from a checkpoint's path or bytes, and return its position.

    A file that is damaged, newer or does not fit raises `FormatError`, and changes nothing.
    """
    refuse_in_jit("load_checkpoint: a replay runs no Python; load outside the jitted function")
    parts = _parts(model, optimizer, scheduler)
    heading = f"cannot resume from {name_of(path)}"
    tree = run_blocking(with_contents(path, lambda file: _read(file, heading), mapped=False))
    try:
        position = dict(tree["position"])
        _apply(tree, parts)
    except DeviceError:
        raise
    except (ValueError, RuntimeError, LookupError, TypeError, AttributeError) as error:
        raise FormatError(f"{heading}, so nothing has changed: {error}") from error
    return position


def _write(path: Any, model: Any, optimizer: Any, scheduler: Any, position: Any) -> Steps[None]:
    if not isinstance(position, Mapping | None):
        raise TypeError(f"save_checkpoint: position has to be a dict, got {position!r}")
    tree = {name: part.state_dict() for name, part in _parts(model, optimizer, scheduler).items()}
    tree |= {"random": random.get_state(), "position": position or {}}
    return safetensors.write_nested(tree, path, {VERSION_KEY: VERSION})


def _read(contents: Contents, heading: str) -> Steps[Any]:
    header = yield from safetensors.read_header(contents)
    version = header.metadata.get(VERSION_KEY)
    if version is None:
        raise FormatError(f"{heading}: it is no checkpoint; for weights alone, use pw.load")
    if version not in (UNCHECKED_VERSION, VERSION):
        raise FormatError(
            f"{heading}: it has format version {version:.40}, and this release reads "
            f"{UNCHECKED_VERSION} and {VERSION}; upgrade pyweb-tensor"
        )
    if version == VERSION and not header.checksum:
        raise FormatError(
            f"{heading}: it lacks the checksum of format version {VERSION}, so it is damaged or "
            "another program has rewritten it; pw.load still gives its tensors"
        )
    tensors = yield from safetensors.read_tensors(contents, header, Loader())
    return safetensors.rebuilt(tensors, header.metadata)


def _parts(model: Any, optimizer: Any, scheduler: Any) -> dict[str, Any]:
    if optimizer is None:  # The rates are in the optimizer.
        optimizer = getattr(scheduler, "optimizer", None)
    given = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    parts = {name: part for name, part in given.items() if part is not None or name == "model"}
    for name, part in parts.items():
        if not hasattr(part, "state_dict"):
            raise TypeError(
                f"checkpoint: the {name} is a {type(part).__name__}, with no state_dict"
            )
    return parts


def _apply(tree: dict[str, Any], parts: dict[str, Any]) -> None:
    """Load every part, or else put back those that were loaded."""
    if missing := [name for name in parts if name not in tree]:
        raise ValueError(f"it was saved without the {' and the '.join(missing)}")
    with ExitStack() as undo:
        undo.callback(random.set_state, random.get_state())
        random.set_state(tree["random"])
        for name, part in parts.items():
            before = part.state_dict()
            if name == "model":  # Its tensors are views, which loading would change.
                before = {k: x.copy() if isinstance(x, Tensor) else x for k, x in before.items()}
            elif unknown := [key for key in tree[name] if key not in before]:
                raise ValueError(f"its {name} has {unknown}, so it is no {type(part).__name__}")
            undo.callback(part.load_state_dict, before)
            part.load_state_dict(tree[name])
        undo.pop_all()
