"""Saving and loading, as safetensors. Nothing is ever pickled or unpickled."""

from typing import Any

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.io import safetensors
from pyweb_tensor.torch._conversions import as_tensor


def save(obj: Any, f: Any) -> None:
    """Write tensors, numbers and strings, in any nest of dicts, lists and tuples."""
    run_blocking(safetensors.write_nested(obj, f))


def load(f: Any, map_location: Any = None, *, weights_only: bool = True) -> Any:
    """What `save` wrote, or any safetensors file. `weights_only` always holds."""
    tensors, metadata = safetensors.read(f)
    return safetensors.rebuilt(tensors, metadata, lambda x: as_tensor(x, device=map_location))
