"""`save` and `load`, in PyTorch's own format."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from typing import Any

from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.graph.modes import refuse_in_jit, tracking
from pyweb_tensor._src.io import safetensors, torch_files
from pyweb_tensor._src.io.contents import Contents, FileContents
from pyweb_tensor._src.io.entries import Loader
from pyweb_tensor._src.io.files import name_of, with_contents
from pyweb_tensor._src.io.pickles import PLAIN_DATA, Skimmer, Unpickler, full_name
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor.torch._base import created
from pyweb_tensor.torch._devices import CPU, CUDA, device, has_gpu, resolved
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._pickling import NAMES, Pickler, TensorMaker, among, trusting_unpickler

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "load",
    "safe_globals",
    "save",
]

DEFAULT_PROTOCOL = 2
_REMEDY = (
    "; if you trust the file, allow that with torch.serialization.add_safe_globals, or pass "
    "weights_only=False, which runs whatever code the file asks for"
)
_trusted: dict[str, Any] = {}


def save(
    obj: Any,
    f: Any,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
) -> None:
    """Write anything that can be pickled to a path or an open file, for here or for PyTorch.

    A path keeps its old contents until the new ones are whole. One that ends in .safetensors
    gets that format, which holds only tensors, numbers and strings in dicts, lists and tuples.
    """
    if pickle_module is not pickle:
        raise NotImplementedError("save: pickle_module can only be pickle")
    refuse_in_jit("save: a replay runs no Python; save outside the jitted function")
    if name_of(f).endswith(".safetensors"):
        return run_blocking(safetensors.write_nested(obj, f))
    pickler = Pickler(data := BytesIO(), pickle_protocol, _use_new_zipfile_serialization)
    with tracking(False):
        pickler.dump(obj)
    steps = torch_files.write(data.getvalue(), pickler.storages, f, _use_new_zipfile_serialization)
    return run_blocking(steps)


def load(
    f: Any,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """What `save` wrote here or in PyTorch, or a safetensors file, from a path, URL or open file.

    It builds only tensors, arrays and plain data, and runs no code from the file. With
    `weights_only=False` it is `pickle`, which can rebuild a whole model and can run anything.
    Large files are mapped where that is possible, whatever `mmap` says.
    """
    if pickle_module is not None and weights_only:
        raise RuntimeError("load: weights_only=True cannot be combined with a pickle_module")
    trusts = pickle_module is not None or (weights_only is not None and not weights_only)
    place_of = partial(_place_of, map_location)
    refuse_in_jit("load: a replay would not read the file again; load outside the jitted function")

    def parse(contents: Contents) -> Steps[Any]:
        if not torch_files.is_torch_file((yield from contents.head(1024))):
            tensors, metadata = yield from safetensors.parse(contents, Loader())
            return safetensors.rebuilt(
                tensors, metadata, lambda x: created(node_of(x), place_of("cpu"))
            )
        archive = yield from torch_files.open_archive(contents, str(map_location) != "meta")
        names = NAMES | archive.names(TensorMaker(archive, place_of))
        if trusts:
            base = (pickle_module or pickle).Unpickler
            found = trusting_unpickler(base, archive, names, **pickle_load_args).load()
        else:
            with archive.decoding(_REMEDY):
                found = _Unpickler(
                    archive.pickle, names, archive.persistent_load, _trusted, **pickle_load_args
                ).load()
        if isinstance(contents, FileContents):
            contents.file.seek(contents.origin + archive.end)
        return found

    return run_blocking(with_contents(f, parse))


class _Unpickler(Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return among(_trusted.values(), full_name(module, name)) or super().find_class(module, name)


class _Placement:
    """What a `map_location` function gets for a storage, to say where that should go."""

    def __init__(self, place: Any = CPU) -> None:
        self.device = resolved(place)

    def to(self, device: Any, non_blocking: bool = False) -> "_Placement":
        return _Placement(device)

    def cpu(self) -> "_Placement":
        return _Placement()

    def cuda(self, device: Any = None, non_blocking: bool = False) -> "_Placement":
        return _Placement("cuda" if device is None else device)


def _place_of(map_location: Any, saved: str) -> device:
    """Unless it is mapped, what was saved on any accelerator goes to the GPU, if there is one."""
    if isinstance(map_location, Mapping):
        map_location = map_location.get(saved)
    elif callable(map_location):
        map_location = getattr(map_location(_Placement(), saved), "device", None)
    if map_location is not None:
        return resolved(map_location)
    return CUDA if saved != "cpu" and has_gpu() else CPU


def _by_name(globals: Iterable[Any]) -> dict[str, Any]:
    pairs = (
        x if isinstance(x, tuple) else (x, f"{x.__module__}.{x.__qualname__}") for x in globals
    )
    return {name: x for x, name in pairs}


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `load` call these classes and functions. Each may come in a pair with its name."""
    _trusted.update(_by_name(safe_globals))


def get_safe_globals() -> list[Any]:
    """What `add_safe_globals` has added."""
    return list(_trusted.values())


def clear_safe_globals() -> None:
    """Undo `add_safe_globals`."""
    _trusted.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals`, for a block."""
    added = {name: x for name, x in _by_name(safe_globals).items() if name not in _trusted}
    _trusted.update(added)
    try:
        yield
    finally:
        for name in added:
            _trusted.pop(name, None)


def get_unsafe_globals_in_checkpoint(f: Any) -> list[str]:
    """The names in a file that `load` would refuse. Nothing is imported or called."""
    archive = run_blocking(with_contents(f, partial(torch_files.open_archive, verifies=False)))
    skimmer = Skimmer(BytesIO(archive.pickle))
    with archive.decoding():
        skimmer.load()
    unknown = skimmer.names - {*PLAIN_DATA, *NAMES, *archive.names(lambda *_: None), *_trusted}
    return sorted(name for name in unknown if not among(_trusted.values(), name))


__getattr__ = partial(missing, "torch.serialization")
