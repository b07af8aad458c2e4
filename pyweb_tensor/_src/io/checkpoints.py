"""A training run's whole state, as a nested structure with a version."""

import json
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.graph.errors import DeviceError, FormatError, JitError
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.namespace import namespace
from pyweb_tensor._src.graph.symbolic import plain
from pyweb_tensor._src.io import safetensors, shards
from pyweb_tensor._src.io.contents import Contents
from pyweb_tensor._src.io.entries import Loader
from pyweb_tensor._src.io.files import name_of, with_contents
from pyweb_tensor._src.tensor.tensor import Tensor

# Nested dicts, lists and tuples of tensors and plain values, in one safetensors file.
# Each tensor is named by its dotted path. The rest is JSON in the metadata, in which an object has
# one key, which tells what it stands for: "tensor", "dict", "tuple", or "float" if not finite.

STRUCTURE = "pyweb_tensor.structure"


def write_nested(tree: Any, destination: Any, metadata: Mapping[str, str] = {}) -> Steps[None]:
    """The steps that write the tree as it is at this call."""
    tensors: dict[str, Any] = {}
    structure = json.dumps(_encoded(tree, (), tensors), separators=(",", ":"))
    return shards.write(tensors, destination, {**metadata, STRUCTURE: structure})


def rebuilt(
    tensors: dict[str, Tensor], metadata: dict[str, str], convert: Callable[[Tensor], Any] = plain
) -> Any:
    """The tree in what `safetensors.read` gave. An ordinary file is a flat dict."""

    def decoded(tagged: dict[str, Any]) -> Any:
        [(tag, content)] = tagged.items()
        if tag == "tensor":
            return convert(tensors[content])
        return {"dict": dict, "tuple": tuple, "float": float}[tag](content)

    if STRUCTURE not in metadata:
        return {name: convert(tensor) for name, tensor in tensors.items()}
    try:
        return json.loads(metadata[STRUCTURE], object_hook=decoded)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FormatError(f"load: the file's {STRUCTURE} is damaged ({error!r})") from None


def _encoded(x: Any, path: tuple[Any, ...], tensors: dict[str, Any]) -> Any:
    x = x.item() if isinstance(x, np.generic) else plain(x)
    if isinstance(x, float) and not math.isfinite(x):
        return {"float": str(x)}
    if x is None or isinstance(x, (str, int, float)):
        return x
    if isinstance(x, Mapping):
        pairs = [[_encoded(y, (*path, key), tensors) for y in (key, x[key])] for key in x]
        return {"dict": pairs}
    if isinstance(x, (list, tuple)):
        items = [_encoded(item, (*path, at), tensors) for at, item in enumerate(x)]
        return items if isinstance(x, list) else {"tuple": items}
    name = ".".join(map(str, path)) or "tensor"
    if not isinstance(x, (Tensor, np.ndarray)):
        raise TypeError(
            f"save: cannot store a {type(x).__name__} at {list(path)}, since nothing is pickled; "
            "save tensors, numbers and strings in dicts, lists and tuples, such as a state_dict()"
        )
    while name in tensors:
        name += "_"
    tensors[name] = x
    return {"tensor": name}


VERSION_KEY = "pyweb_tensor.checkpoint"
VERSION = "2"
UNCHECKED_VERSION = "1"  # The same, but with no checksum.


def write(path: Any, model: Any, optimizer: Any, scheduler: Any, position: Any) -> Steps[None]:
    if not isinstance(position, Mapping | None):
        raise TypeError(f"save_checkpoint: position has to be a dict, got {position!r}")
    tree = {name: part.state_dict() for name, part in _parts(model, optimizer, scheduler).items()}
    tree |= {"random": namespace().random.get_state(), "position": position or {}}
    return write_nested(tree, path, {VERSION_KEY: VERSION})


def restore(source: Any, model: Any, optimizer: Any, scheduler: Any) -> dict[str, Any]:
    if modes.recording:
        raise JitError("load_checkpoint: a replay runs no Python; load outside the jitted function")
    parts = _parts(model, optimizer, scheduler)
    heading = f"cannot resume from {name_of(source)}"
    tree = run_blocking(with_contents(source, lambda file: _read(file, heading), mapped=False))
    try:
        position = dict(tree["position"])
        _apply(tree, parts)
    except DeviceError:
        raise
    except (ValueError, RuntimeError, LookupError, TypeError, AttributeError) as error:
        raise FormatError(f"{heading}, so nothing has changed: {error}") from error
    return position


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
    return rebuilt(tensors, header.metadata)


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
    random = namespace().random
    with ExitStack() as undo:
        undo.callback(random.set_state, random.get_state())
        random.set_state(tree["random"])
        for name, part in parts.items():
            before = part.state_dict()
            if name == "model":  # Its tensors are views, which loading would change.
                before = {key: tensor.copy() for key, tensor in before.items()}
            elif unknown := [key for key in tree[name] if key not in before]:
                raise ValueError(f"its {name} has {unknown}, so it is no {type(part).__name__}")
            undo.callback(part.load_state_dict, before)
            part.load_state_dict(tree[name])
        undo.pop_all()
