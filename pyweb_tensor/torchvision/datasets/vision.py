"""The base of image datasets."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pyweb_tensor._src.io.files import is_url
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._sampling import randint, randn
from pyweb_tensor.torch.random import Generator
from pyweb_tensor.torch.utils.data._utils.collate import default_collate
from pyweb_tensor.torch.utils.data.dataset import Dataset, rows_of
from pyweb_tensor.torchvision.transforms import transforms as v1, v2
from pyweb_tensor.torchvision.transforms._pixels import (
    is_pil,
    scaled_tensor,
    tensor_of,
    to_pil_image,
)

Step = Callable[..., Any] | None

# The transforms that take an array as they would its PIL image, and what each makes of a batch.
CONVERSIONS: dict[type, Callable[[Any], Any]] = {
    v1.ToTensor: scaled_tensor,
    v2.ToTensor: scaled_tensor,
    v2.ToImage: tensor_of,
}
# Those that treat a batch as they would each sample.
BATCHED = {v1.Normalize, v1.ConvertImageDtype, v2.Normalize, v2.ConvertImageDtype, v2.ToDtype}


def _steps(transform: Any) -> list[Any]:
    if type(transform) is v1.Compose:
        return [step for part in transform.transforms for step in _steps(part)]
    return [] if transform is None else [transform]


class VisionDataset(Dataset[Any]):
    """Images and their targets, each with a transform, or else with `transforms` of the pair."""

    def __init__(
        self,
        root: Any = None,
        transforms: Step = None,
        transform: Step = None,
        target_transform: Step = None,
    ) -> None:
        if transforms is not None and (transform is not None or target_transform is not None):
            raise ValueError("give either transforms, or transform and target_transform")
        is_path = isinstance(root, str) and not is_url(root)
        self.root = os.path.expanduser(root) if is_path else root  # noqa: PTH111
        self.transform, self.target_transform = transform, target_transform
        has_parts = transform is not None or target_transform is not None
        self.transforms = self._transformed if has_parts else transforms

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        return image if self.transform is None else self.transform(image), self._target(target)

    def _target(self, target: Any) -> Any:
        return target if self.target_transform is None else self.target_transform(target)

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} has to define __len__")

    def extra_repr(self) -> str:
        """More lines for the repr."""
        return ""

    def __repr__(self) -> str:
        lines = [f"Dataset {type(self).__name__}", f"Number of datapoints: {len(self)}"]
        lines += [] if self.root is None else [f"Root location: {self.root}"]
        lines += self.extra_repr().splitlines()
        lines += [] if self.transform is None else f"Transform: {self.transform}".splitlines()
        return "\n    ".join(lines)


class InMemory(VisionDataset):
    """Images in one array of bytes. They become PIL images only for a transform that needs one."""

    classes: list[str]
    train: bool
    data: Any
    targets: Any

    def _arrays(self) -> tuple[Any, Any]:
        """`data` and `targets`, on the host."""
        return self.data, self.targets

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> Any:
        (images, targets), steps = self._arrays(), _steps(self.transform)
        image, target = images[index], targets[index]
        if not (steps and type(steps[0]) in CONVERSIONS):
            image = to_pil_image(image)
        return self._transformed(image, target.item() if isinstance(target, np.generic) else target)

    def _batch(self, indices: Any) -> Any:
        """The conversion to a tensor, and the steps after it, run once for the whole batch."""
        steps, rows = _steps(self.transform), rows_of(indices)
        at = next((at for at, step in enumerate(steps) if type(step) in CONVERSIONS), None)
        if at is None or rows is None or not BATCHED.issuperset(map(type, steps[at + 1 :])):
            return None
        images, labels = self._arrays()
        is_array = isinstance(labels, np.ndarray)
        targets = labels[rows].tolist() if is_array else [labels[row] for row in rows.tolist()]
        pixels = images[rows]
        if at:
            pictures, first = [], v1.Compose(steps[:at])
            for place, image in enumerate(pixels):  # In the order in which they would draw.
                pictures.append(first(to_pil_image(image)))
                targets[place] = self._target(targets[place])
            if not all(
                is_pil(x) and x.mode != "1" and x.size == pictures[0].size for x in pictures
            ):
                samples = zip(map(v1.Compose(steps[at:]), pictures), targets, strict=True)
                return default_collate([*samples])
            pixels = np.array([*map(np.asarray, pictures)])
        elif self.target_transform is not None:
            targets = [*map(self.target_transform, targets)]
        pixels = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
        batch = v1.Compose(steps[at + 1 :])(CONVERSIONS[type(steps[at])](pixels))
        return [batch, default_collate(targets)]

    @property
    def class_to_idx(self) -> dict[str, int]:
        """Each class's number, by its name."""
        return {name: at for at, name in enumerate(self.classes)}

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"


class FakeData(VisionDataset):
    """Random PIL images and labels, the same for each index."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Step = None,
        target_transform: Step = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size = size, image_size
        self.num_classes, self.random_offset = num_classes, random_offset

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Any:
        if index >= self.size:
            raise IndexError(f"FakeData: index {index} is outside its {self.size} samples")
        source = {"generator": Generator().manual_seed(index + self.random_offset), "device": "cpu"}
        image = to_pil_image(randn(self.image_size, **source))
        return self._transformed(image, randint(self.num_classes, (), **source).item())


__getattr__ = partial(missing, "torchvision.datasets.vision")
