"""An argument means what it does in NumPy or PyTorch, by position too, and has their default."""

import inspect
import re
from operator import attrgetter

import numpy as np
import torch
from support import surface

# Parameters with another name or default, which mean the same.
NAMES = {("min", "a_min"), ("max", "a_max"), ("function", "orig_func")}
DEFAULTS = {"stable", "weights_only", "indexing", "allow_unused", "shuffle", "out"}
OURS = {"pw.save"}  # It tells NumPy's order from its own by the types.


def counterpart(path):
    name = re.sub(r"^pw\.Tensor\.", "pw.ndarray.", path).removeprefix("pw.")
    is_pytorchs = name.startswith(("torch.", "nn.", "optim."))
    return attrgetter(name.removeprefix("torch."))(torch if is_pytorchs else np)


def own_signature(path, function):
    """An op is a method too, whose first parameter then stands for `self`."""
    signature = inspect.signature(function)
    is_of_tensor = re.match(r"pw\.torch\.(Tensor|nn\.\w*(Parameter|Buffer))\.", path)
    is_unbound = not inspect.isclass(function) and "self" not in signature.parameters
    is_method = bool(is_of_tensor) and is_unbound
    return signature.replace(parameters=[*signature.parameters.values()][is_method:])


def pairs():
    for path, (ours, _) in surface.public_objects().items():
        if path not in OURS and "__" not in path and surface.parameters(ours):
            try:
                yield path, own_signature(path, ours), inspect.signature(counterpart(path))
            except (AttributeError, TypeError, ValueError):
                continue  # They lack it, or give it no signature.


def by_position(signature):
    found = signature.parameters.values()
    return [each for each in found if each.kind < each.VAR_POSITIONAL and each.name != "self"]


def faults(ours, theirs):
    for mine, other in zip(by_position(ours), by_position(theirs), strict=False):
        is_unnamed = mine.POSITIONAL_ONLY in (mine.kind, other.kind) or mine.default is mine.empty
        is_renamed = is_unnamed and mine.name not in theirs.parameters
        if mine.name != other.name and not (is_renamed or (mine.name, other.name) in NAMES):
            yield f"{mine} is in the place of {other}"
    for name in ours.parameters.keys() & theirs.parameters.keys():
        mine, other = ours.parameters[name].default, theirs.parameters[name].default
        is_plain = all(isinstance(x, int | float | str | tuple | None) for x in (mine, other))
        if is_plain and mine != other and not (name in DEFAULTS and other in (None, (None, None))):
            yield f"{name} defaults to {mine}, not {other}"


def test_positions_and_defaults_are_numpys_and_pytorchs():
    found = {path: list(faults(ours, theirs)) for path, ours, theirs in pairs()}
    assert len(found) > 700
    assert not {path: listed for path, listed in found.items() if listed}
