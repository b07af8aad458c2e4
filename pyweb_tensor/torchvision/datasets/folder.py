"""Datasets with a folder for each class."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.io.files import is_url
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torchvision.datasets.vision import Step, VisionDataset

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")

Check = Callable[[str], bool] | None


def has_file_allowed_extension(filename: str, extensions: Any) -> bool:
    """Whether the name ends in this extension or one of these, in any case."""
    return filename.lower().endswith(extensions if isinstance(extensions, str) else (*extensions,))


def is_image_file(filename: str) -> bool:
    """Whether the name has an image's extension."""
    return has_file_allowed_extension(filename, IMG_EXTENSIONS)


def pil_loader(path: Any) -> Any:
    """A file's image, in RGB."""
    from PIL import Image

    with Path(path).open("rb") as file:
        try:
            return Image.open(file).convert("RGB")
        except (OSError, SyntaxError) as error:
            raise OSError(f"{path} is cut off, damaged or no image ({error})") from None


default_loader = pil_loader


def find_classes(directory: Any) -> tuple[list[str], dict[str, int]]:
    """The names of the folders in order, and the number of each."""
    classes = sorted(path.name for path in Path(directory).iterdir() if path.is_dir())
    if not classes:
        raise FileNotFoundError(f"{directory} has no folders; each class needs its own")
    return classes, {name: at for at, name in enumerate(classes)}


def make_dataset(
    directory: Any,
    class_to_idx: dict[str, int] | None = None,
    extensions: Any = None,
    is_valid_file: Check = None,
    allow_empty: bool = False,
) -> list[tuple[str, int]]:
    """The path and class of each file, in order."""
    if (extensions is None) == (is_valid_file is None):
        raise ValueError("give either extensions or is_valid_file")
    is_valid = is_valid_file or partial(has_file_allowed_extension, extensions=extensions)
    samples = []
    for name, number in sorted((class_to_idx or find_classes(directory)[1]).items()):
        top = os.path.join(os.path.expanduser(directory), name)
        walk = sorted(os.walk(top, followlinks=True))
        paths = [os.path.join(folder, file) for folder, _, files in walk for file in sorted(files)]
        found = [(path, number) for path in paths if is_valid(path)]
        if not found and not allow_empty:
            raise FileNotFoundError(f"{top} has no valid file for its class; see allow_empty")
        samples += found
    return samples


class DatasetFolder(VisionDataset):
    """The files under `root`, each read by `loader`. A file's class is its top folder."""

    make_dataset = staticmethod(make_dataset)

    def __init__(
        self,
        root: Any,
        loader: Callable[[str], Any],
        extensions: tuple[str, ...] | None = None,
        transform: Step = None,
        target_transform: Step = None,
        is_valid_file: Check = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        folder = self._unpacked() if is_url(root) else self.root
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(folder)
        choice = extensions, is_valid_file, allow_empty
        self.samples = self.make_dataset(folder, self.class_to_idx, *choice)
        self.targets = [target for _, target in self.samples]

    def _unpacked(self) -> Path:
        """A server lists no folders, so a URL names a zip archive of them."""
        import tempfile
        import zipfile
        import zlib
        from io import BytesIO

        from pyweb_tensor.torchvision.datasets._files import read

        data, self._temporary = read(self.root), tempfile.TemporaryDirectory()
        folder = Path(self._temporary.name)
        try:
            with zipfile.ZipFile(BytesIO(data)) as archive:
                names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
                archive.extractall(folder, names)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise FormatError(f"{self.root} is cut off, damaged or no zip file ({error})") from None
        inside = list(folder.iterdir())
        is_wrapped = len(inside) == 1 and any(map(Path.is_dir, inside[0].glob("*")))
        return inside[0] if is_wrapped else folder

    def find_classes(self, directory: Any) -> tuple[list[str], dict[str, int]]:
        """The classes and their numbers. A subclass may choose others."""
        return find_classes(directory)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Any:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)


class ImageFolder(DatasetFolder):
    """The images in a folder for each class. `root` may be the URL of a zip archive of those."""

    def __init__(
        self,
        root: Any,
        transform: Step = None,
        target_transform: Step = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Check = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        transforms = transform, target_transform
        super().__init__(root, loader, extensions, *transforms, is_valid_file, allow_empty)
        self.imgs = self.samples


__getattr__ = partial(missing, "torchvision.datasets.folder")
