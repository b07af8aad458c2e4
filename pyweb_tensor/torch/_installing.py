"""Standing in for the `torch` and `torchvision` packages, with their versions and metadata."""

import os
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from operator import eq, ge, gt, le, lt, ne
from types import ModuleType
from typing import Any

from pyweb_tensor.torch._names import submodule

VERSIONS = {"torch": "2.13.0", "torchvision": "0.28.0"}  # The releases whose behaviour this has.


def _release(version: Any) -> tuple[int, ...] | None:
    """The numbers of a version, without the zeros at the end."""
    text = ".".join(map(str, version)) if isinstance(version, (tuple, list)) else str(version)
    found = re.match(r"(\d+(?:\.\d+)*?)(?:\.0)*(?!\.?\d)", text)
    return tuple(map(int, found[1].split("."))) if found else None


def _comparison(operator: Any) -> Any:
    def compare(self: str, other: Any) -> Any:
        release = _release(other)
        return operator(_release(self), release) if release else operator(str(self), other)

    return compare


class TorchVersion(str):
    """A version string that compares by its numbers, with strings, tuples and `Version`s."""

    __slots__ = ()

    __eq__, __ne__, __lt__ = _comparison(eq), _comparison(ne), _comparison(lt)
    __le__, __gt__, __ge__ = _comparison(le), _comparison(gt), _comparison(ge)
    __hash__ = str.__hash__


__version__ = TorchVersion(VERSIONS["torch"])
version = submodule(
    __package__, "version", __version__=str(__version__), cuda=None, hip=None, xpu=None, debug=False
)
torch_version = submodule(__package__, "torch_version", TorchVersion=TorchVersion)


class _Finder:
    """Finds our modules under PyTorch's names, and loads each as the one object that it is."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in VERSIONS:
            return None
        ours = f"pyweb_tensor.{name}"
        parent = sys.modules.get(ours.rpartition(".")[0])
        if ours not in sys.modules and "." in name:
            getattr(parent, name.rpartition(".")[2], None)  # It may be listed, and have no file.
        if ours not in sys.modules and not (hasattr(parent, "__path__") and find_spec(ours)):
            return None
        return ModuleSpec(name, self, origin=ours)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves it to the import system to make a placeholder."""

    def exec_module(self, placeholder: ModuleType) -> None:
        name = placeholder.__name__
        sys.modules[name] = module = import_module(f"pyweb_tensor.{name}")
        vars(module).setdefault("__path__", [])  # Or else no `submodule` of it would be looked for.

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        wanted = getattr(context, "name", None)
        return (_distribution(name) for name in VERSIONS if wanted in (None, name))


def metadata_of(name: str) -> str:
    return (
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {VERSIONS[name]}\n"
        f"Summary: pyweb_tensor.{name}, under the name {name}\n"
    )


def _distribution(name: str) -> Any:
    from importlib.metadata import Distribution
    from pathlib import Path

    files = {"METADATA": metadata_of(name), "top_level.txt": f"{name}\n"}

    class StandIn(Distribution):
        def read_text(self, filename: str) -> str | None:
            return files.get(filename)

        def locate_file(self, path: Any) -> Any:
            return Path(__file__).parents[1] / path

    return StandIn()


_finder: Any = _Finder()


def install() -> None:
    """Make `import torch` and `import torchvision` give this library's packages from now on.

    Call it before anything imports PyTorch itself, or else it raises `RuntimeError`.
    """
    if _finder in sys.meta_path:
        return
    for name in VERSIONS:
        if sys.modules.get(name) not in (None, sys.modules.get(f"pyweb_tensor.{name}")):
            raise RuntimeError(
                f"install: the real {name} is already imported; call pyweb_tensor.torch.install() "
                "first, before any library that uses it"
            )
    sys.meta_path.insert(0, _finder)
    # Unless it is told not to, transformers fetches kernels that are compiled for the real PyTorch,
    # and loads weights in threads, which Pyodide cannot start.
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    if sys.platform == "emscripten":
        os.environ.setdefault("HF_DEACTIVATE_ASYNC_LOAD", "1")
