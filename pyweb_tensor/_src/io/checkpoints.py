"""Nested dicts, lists and tuples of tensors and plain values, in one safetensors file.

Each tensor is named by its dotted path. The rest is JSON in the metadata, in which an object has
one key, which tells what it stands for: "tensor", "dict", "tuple", or "float" if not finite.
"""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.graph.symbolic import plain
from pyweb_tensor._src.io import shards
from pyweb_tensor._src.tensor.tensor import Tensor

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
