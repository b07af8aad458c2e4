"""CIFAR-10 and CIFAR-100, whose files are pickles. They are read without running any code."""

import gzip
import pickle
import tarfile
import zlib
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.graph.sizes import MIB
from pyweb_tensor._src.io.files import is_url
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torchvision.datasets import _files
from pyweb_tensor.torchvision.datasets.vision import InMemory, Step

IMAGE_SHAPE = (3, 32, 32)
HUB = "https://huggingface.co/datasets"  # A page on any site may fetch from it.


class _Call:
    """Stands for a call to NumPy that a pickle asks for, and only notes the arguments."""

    def __init__(self, *args: Any) -> None:
        self.args, self.state = args, None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    ALLOWED = frozenset(
        {
            "_codecs.encode",
            "numpy.dtype",
            "numpy.ndarray",
            "numpy.core.multiarray._reconstruct",
            "numpy.core.numeric._frombuffer",
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        if f"{module.replace('._core', '.core')}.{name}" not in self.ALLOWED:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not plain data")
        return _Call


def _text(value: Any) -> Any:
    return value.decode("latin1") if isinstance(value, bytes) else value


def _plain(value: Any) -> Any:
    """Python 3 pickles bytes as a call to encode them, in the older protocols."""
    return value.args[0].encode("latin1") if isinstance(value, _Call) else value


def _images(array: _Call) -> Array:
    if array.state is None:
        data, dtype, shape, order = array.args
    else:
        _, shape, dtype, is_by_column, data = array.state
        order = "F" if is_by_column else "C"
    if _text(dtype.args[0]) != "u1":
        raise ValueError(f"its pixels are {_text(dtype.args[0])}, not bytes")
    rows = np.frombuffer(_plain(data), np.uint8).reshape(shape, order=order)
    return rows.reshape(len(rows), *IMAGE_SHAPE).transpose(0, 2, 3, 1)


class CIFAR10(InMemory):
    """Small colour pictures. `root` is a folder or a URL, with the archive or its contents."""

    base_folder = "cifar-10-batches-py"
    filename = "cifar-10-python.tar.gz"
    url = f"{HUB}/MIT-OL-AI-D/cifar-10-python/resolve/main/{filename}"
    mirrors: ClassVar[list[str]] = [
        f"{HUB}/liangnanying/cifar-10-python/resolve/main/",
        "https://www.cs.toronto.edu/~kriz/",
    ]
    tgz_md5: str | None = "c58f30108f718f92721af3b95e74349a"
    _training: tuple[str, ...] = tuple(f"data_batch_{number}" for number in range(1, 6))
    _testing, _meta, _labels = "test_batch", "batches.meta", "label"

    def __init__(
        self,
        root: Any,
        train: bool = True,
        transform: Step = None,
        target_transform: Step = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        names = self._training if train else (self._testing,)
        files = self._contents([self._meta, *names])
        self.classes = self._parsed(*files.pop(self._meta))
        batches = [self._parsed(*files.pop(name), is_batch=True) for name in names]
        self.data = np.concatenate([images for images, _ in batches])
        self.targets = [label for _, labels in batches for label in labels]

    def download(self) -> None:
        """Fetch and unpack the archive, unless `root` has it or its contents."""
        names = [self._meta, self._testing, *self._training]
        folder = Path(self.root, self.base_folder).expanduser()
        has_archive = is_url(self.root) or (folder.parent / self.filename).is_file()
        if not has_archive and not all((folder / name).is_file() for name in names):
            urls = [self.url, *(mirror + self.filename for mirror in self.mirrors)]
            for name, (data, _) in self._unpacked(
                *_files.download(urls, self.tgz_md5), names
            ).items():
                _files.keep(folder / name, data)

    def _contents(self, names: list[str]) -> dict[str, tuple[bytes, str]]:
        """Each file's bytes, and what an error calls it."""
        files = {}
        for name in names:
            if found := _files.find(self.root, f"{self.base_folder}/{name}"):
                files[name] = found
            elif archive := _files.find(self.root, self.filename):
                return self._unpacked(*archive, names)
            else:
                raise _files.not_found(self.root, f"{self.base_folder}/{name} or {self.filename}")
        return files

    def _unpacked(self, data: bytes, place: str, names: list[str]) -> dict[str, tuple[bytes, str]]:
        wanted, files = {f"{self.base_folder}/{name}": name for name in names}, {}
        try:
            with gzip.open(BytesIO(data)) as stream, tarfile.open(None, "r|", stream) as archive:
                for member in archive:
                    name = wanted.get(member.name.removeprefix("./"))
                    if name and member.isfile() and (file := archive.extractfile(member)):
                        files[name] = file.read(), f"{name} in {place}"
                while stream.read(MIB):  # The checksum is at the end.
                    pass
        except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
            raise FormatError(f"{place} is cut off or damaged ({error}); get it again") from None
        if absent := sorted({*names} - files.keys()):
            raise FormatError(f"{place} lacks {absent} in its folder {self.base_folder}")
        return files

    def _parsed(self, data: bytes, place: str, is_batch: bool = False) -> Any:
        """The names of the classes, or else a batch's images and labels."""
        try:
            found = _Reader(BytesIO(data), encoding="bytes").load()
            entry = {_text(_plain(key)): value for key, value in found.items()}
            if not is_batch:
                return [_text(_plain(name)) for name in entry[f"{self._labels}_names"]]
            images, labels = _images(entry["data"]), entry[f"{self._labels}s"]
            if len(images) != len(labels) or not set(labels) <= set(range(len(self.classes))):
                raise ValueError(f"its labels do not fit its {len(images)} images")
        except Exception as error:  # A damaged pickle can raise nearly any.
            raise FormatError(
                f"{place} is cut off, damaged or not of CIFAR ({error!r}); get it again"
            ) from None
        return images, labels


class CIFAR100(CIFAR10):
    """`CIFAR10`'s kind of pictures, in a hundred classes."""

    base_folder = "cifar-100-python"
    filename = "cifar-100-python.tar.gz"
    url = f"{HUB}/nakroy/cifar100-python/resolve/main/{filename}"
    mirrors: ClassVar[list[str]] = ["https://www.cs.toronto.edu/~kriz/"]
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    _training = ("train",)
    _testing, _meta, _labels = "test", "meta", "fine_label"


__getattr__ = partial(missing, "torchvision.datasets.cifar")
