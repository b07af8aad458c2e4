"""MNIST, and the datasets that have its format."""

from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from pyweb_tensor._src.graph.dtypes import Array, int64
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.io.files import is_url
from pyweb_tensor._src.runtime.eager import fetch
from pyweb_tensor._src.tensor.handle import layout_of, node_of
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor.datasets._mnist import read_idx, unzipped
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torchvision.datasets import _files
from pyweb_tensor.torchvision.datasets.vision import InMemory, Step
from pyweb_tensor.torchvision.transforms._pixels import tensor_of

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
PARTS = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")


def _resources(*checksums: str) -> list[tuple[str, str | None]]:
    return [(f"{part}-ubyte.gz", md5) for part, md5 in zip(PARTS, checksums, strict=True)]


class MNIST(InMemory):
    """Handwritten digits. `root` is a folder or a URL, with the files in it or in `MNIST/raw`."""

    # A page on any site may fetch from the first two.
    mirrors: ClassVar[list[str]] = [
        "https://raw.githubusercontent.com/fgnt/mnist/master/",
        "https://cdn.jsdelivr.net/gh/fgnt/mnist/",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
    ]
    resources = _resources(
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )
    classes = [f"{at} - {name}" for at, name in enumerate(DIGITS)]  # noqa: RUF012

    def __init__(
        self,
        root: Any,
        train: bool = True,
        transform: Step = None,
        target_transform: Step = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train, self._copies = train, dict[str, tuple[Any, Array]]()
        if download:
            self.download()
        first = 0 if train else 2
        (images, _), (labels, place) = self._file(first), self._file(first + 1)
        if len(images) != len(labels):
            raise FormatError(f"{place} has {len(labels)} labels, for {len(images)} images")
        self.data, self.targets = tensor_of(images), tensor_of(labels, dtype=int64)

    @property
    def raw_folder(self) -> str:
        """Where downloads go."""
        return str(Path(self.root, type(self).__name__, "raw"))

    def _names(self, part: int) -> list[str]:
        name = self.resources[part][0].removesuffix(".gz")
        folders = f"{type(self).__name__}/raw/", ""
        return [folder + name + suffix for folder in folders for suffix in ("", ".gz")]

    def _file(self, part: int) -> tuple[Array, str]:
        if not (found := _files.find(self.root, *self._names(part))):
            raise _files.not_found(self.root, self._names(part)[0])
        return _parsed(part, unzipped(*found), found[1]), found[1]

    def download(self) -> None:
        """Fetch the files that `raw_folder` lacks. Any in `root` may be of another set."""
        for part, (name, md5) in enumerate(() if is_url(self.root) else self.resources):
            places = [Path(self.root, each).expanduser() for each in self._names(part)[:2]]
            if not any(map(Path.is_file, places)):
                data, url = _files.download([mirror + name for mirror in self.mirrors], md5)
                _parsed(part, data := unzipped(data, url), url)
                _files.keep(places[0], data)

    def _arrays(self) -> tuple[Any, Any]:
        return self._on_host("data"), self._on_host("targets")

    def _on_host(self, name: str) -> Any:
        """A program may replace or change a tensor, or use it on the device: one read follows."""
        if not isinstance(value := getattr(self, name), PlainTensor):
            return value
        node = node_of(value)
        stamp = (node if value._base is None else node_of(value._base)).serial, layout_of(value)
        if name not in self._copies or self._copies[name][0] != stamp:
            self._copies[name] = stamp, fetch(node)
        return self._copies[name][1]

    train_data = test_data = property(lambda self: self.data)
    train_labels = test_labels = property(lambda self: self.targets)


def _parsed(part: int, data: bytes, place: str) -> Array:
    return read_idx(data, place, () if part % 2 else (28, 28))


class FashionMNIST(MNIST):
    """Zalando's pictures of clothes."""

    mirrors: ClassVar[list[str]] = [
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ]
    resources = _resources(
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
    classes = [  # noqa: RUF012
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ]


class KMNIST(MNIST):
    """Cursive Japanese characters. A browser cannot download them, so give a folder or a URL."""

    mirrors: ClassVar[list[str]] = ["http://codh.rois.ac.jp/kmnist/dataset/kmnist/"]
    resources = _resources(
        "bdb82020997e1d708af4cf47b453dcf7",
        "e144d726b3acfaa3e44228e80efcd344",
        "5c965bf0a639b31b8f53240b1b52f4d7",
        "7320c461ea6c1c855c0b718fb2a4b134",
    )
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]  # noqa: RUF012


__getattr__ = partial(missing, "torchvision.datasets.mnist")
