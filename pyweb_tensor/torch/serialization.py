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
from pyweb_tensor._src.io.pickles import PLAIN_DATA, Skimmer, Unpickler
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor.torch._base import created
from pyweb_tensor.torch._devices import CPU, CUDA, device, has_gpu, resolved
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._pickling import NAMES, Pickler, TensorMaker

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
    "; for a whole model, import its classes and pass weights_only=False, or else, if you trust "
    "the file, allow that name with torch.serialization.add_safe_globals"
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
    `weights_only=False` it also builds models, optimizers and records whose classes are imported.
    Large files are mapped where that is possible, whatever `mmap` says.
    """
    if pickle_module not in (None, pickle):
        raise NotImplementedError("load: pickle_module can only be pickle")
    takes_models = weights_only is not None and not weights_only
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
        allowed = _allowed(archive, names, takes_models)
        with archive.decoding(_REMEDY):
            found = Unpickler(
                archive.pickle, names, archive.persistent_load, allowed, **pickle_load_args
            ).load()
        if isinstance(contents, FileContents):
            contents.file.seek(contents.origin + archive.end)
        return found

    return run_blocking(with_contents(f, parse))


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
    """The names in a file that `load` would refuse. Nothing that it names is called."""
    archive = run_blocking(with_contents(f, partial(torch_files.open_archive, verifies=False)))
    names = {*PLAIN_DATA, *NAMES, *archive.names(lambda *_: None)}
    return sorted(_globals_in(archive) - {*names, *_allowed(archive, names, takes_models=False)})


def _allowed(
    archive: torch_files.Archive, known: Iterable[str], takes_models: bool
) -> dict[str, Any]:
    """What the file may use besides data. A trusted class of ours has PyTorch's name in it."""
    if not (takes_models or _trusted):
        return {}
    from pyweb_tensor.torch._model_parts import existing, model_parts  # It imports all of `nn`.

    paths, trusted = _globals_in(archive).difference(known), {*map(id, _trusted.values())}
    renamed = {path: x for path in paths if id(x := existing(path)) in trusted}
    return (model_parts(paths) if takes_models else {}) | renamed | _trusted


def _globals_in(archive: torch_files.Archive) -> set[str]:
    skimmer = Skimmer(BytesIO(archive.pickle))
    with archive.decoding():
        skimmer.load()
    return skimmer.names


__getattr__ = partial(missing, "torch.serialization")
