"""Training loops as students write them, in plain PyTorch.

Each program takes `torch` (ours or the real one), sets itself up from seeded NumPy data, and
returns `step`, which takes a batch from a DataLoader, trains on it and returns `loss.item()`.
`compile` is applied to the step's work on the device: forward, backward and the update. `small`
picks sizes that a software adapter can run.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Step = Callable[[], float]
Compile = Callable[[Any], Any]


def unchanged(function: Any) -> Any:
    return function


def _device(torch: Any) -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def _seeded(torch: Any, model: Any) -> Any:
    """The model on the device, with matrices that are the same under every library."""
    rng = np.random.default_rng(1)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            shape = tuple(parameter.shape)
            if len(shape) > 1:
                values = rng.standard_normal(shape, np.float32) / np.prod(shape[1:]) ** 0.5
                parameter.copy_(torch.tensor(values, dtype=torch.float32))
            elif "bias" in name:
                parameter.zero_()
    return model.to(_device(torch))


def _loader(torch: Any, batch: int, *arrays: Any) -> Any:
    data = torch.utils.data
    return _shuffled(torch, data.TensorDataset(*map(torch.tensor, arrays)), batch)


def _shuffled(torch: Any, dataset: Any, batch: int) -> Any:
    generator = torch.Generator().manual_seed(0)
    return torch.utils.data.DataLoader(dataset, batch, shuffle=True, generator=generator)


def _images(count: int, *shape: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    return rng.random((count, *shape), np.float32), rng.integers(0, 10, count, np.int64)


def _texts(count: int, length: int, vocabulary: int) -> tuple[Any, Any]:
    tokens = np.random.default_rng(0).integers(0, vocabulary, (count, length + 1), np.int64)
    return tokens[:, :-1].copy(), tokens[:, 1:].copy()


def _epochs(loader: Any) -> Iterator[Any]:
    while True:
        yield from loader


def _stepper(torch: Any, loader: Any, train: Callable[..., Any]) -> Step:
    batches, device = _epochs(loader), _device(torch)

    def step() -> float:
        x, y = next(batches)
        loss: float = train(x.to(device), y.to(device)).item()
        return loss

    return step


def _classifying(torch: Any, model: Any, optimizer: Any, clip: bool = False) -> Callable[..., Any]:
    criterion = torch.nn.CrossEntropyLoss()

    def train(x: Any, y: Any) -> Any:
        optimizer.zero_grad()
        logits = model(x)
        loss = criterion(logits.view(-1, logits.size(-1)), y.view(-1))
        loss.backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    return train


def _mlp_training(torch: Any, small: bool) -> Callable[..., Any]:
    nn, width = torch.nn, 16 if small else 256
    layers = nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    model = _seeded(torch, nn.Sequential(nn.Flatten(), *layers, nn.Linear(width, 10)))
    return _classifying(torch, model, torch.optim.AdamW(model.parameters(), lr=1e-3))


def mlp(torch: Any, small: bool = False, compile: Compile = unchanged) -> Step:
    """Three layers on batches of 64 images of 28 x 28."""
    loader = _loader(torch, 64, *_images(256 if small else 4096, 1, 28, 28))
    return _stepper(torch, loader, compile(_mlp_training(torch, small)))


def mlp_transform(torch: Any, small: bool = False, compile: Compile = unchanged) -> Step:
    """The MLP on a Dataset of its own, which converts and normalizes each sample."""
    images, labels = _images(256 if small else 4096, 28, 28)
    pixels = (images * 255).astype(np.uint8)

    class Digits(torch.utils.data.Dataset):  # type: ignore[misc]
        def __len__(self) -> int:
            return len(pixels)

        def __getitem__(self, i: int) -> tuple[Any, int]:
            image = torch.from_numpy(pixels[i]).float().unsqueeze(0) / 255
            return (image - 0.1307) / 0.3081, int(labels[i])

    return _stepper(torch, _shuffled(torch, Digits(), 64), compile(_mlp_training(torch, small)))


def cnn(torch: Any, small: bool = False, compile: Compile = unchanged) -> Step:
    """Two convolutions and two layers on batches of 64 images of 28 x 28."""
    nn, functional = torch.nn, torch.nn.functional
    batch, channels = (4, 2) if small else (64, 32)

    class Net(nn.Module):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.conv1 = nn.Conv2d(1, channels, 3, padding=1)
            self.conv2 = nn.Conv2d(channels, 2 * channels, 3, padding=1)
            self.fc1 = nn.Linear(2 * channels * 7 * 7, 128)
            self.fc2 = nn.Linear(128, 10)

        def forward(self, x: Any) -> Any:
            x = functional.max_pool2d(functional.relu(self.conv1(x)), 2)
            x = functional.max_pool2d(functional.relu(self.conv2(x)), 2)
            return self.fc2(functional.relu(self.fc1(torch.flatten(x, 1))))

    model = _seeded(torch, Net())
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    loader = _loader(torch, batch, *_images(32 * batch, 1, 28, 28))
    return _stepper(torch, loader, compile(_classifying(torch, model, optimizer)))


def resnet(torch: Any, small: bool = False, compile: Compile = unchanged) -> Step:
    """ResNet-18 for CIFAR, on batches of 64 x 3 x 32 x 32."""
    nn, functional = torch.nn, torch.nn.functional
    batch, side, width = (4, 16, 2) if small else (64, 32, 64)

    def convolution(inputs: int, outputs: int, size: int, stride: int) -> Any:
        layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(outputs))

    class Block(nn.Module):  # type: ignore[misc, name-defined]
        def __init__(self, inputs: int, outputs: int, stride: int) -> None:
            super().__init__()
            self.first = convolution(inputs, outputs, 3, stride)
            self.second = convolution(outputs, outputs, 3, 1)
            self.shortcut = convolution(inputs, outputs, 1, 2) if stride == 2 else nn.Identity()

        def forward(self, x: Any) -> Any:
            out = self.second(functional.relu(self.first(x)))
            out += self.shortcut(x)
            return functional.relu(out)

    layers, inputs = [convolution(3, width, 3, 1), nn.ReLU(inplace=True)], width
    for stage in range(4):
        outputs = width << stage
        layers += [Block(inputs, outputs, 2 if stage else 1), Block(outputs, outputs, 1)]
        inputs = outputs
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 10)
    model = _seeded(torch, nn.Sequential(*layers, *head))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, weight_decay=5e-4)
    loader = _loader(torch, batch, *_images(16 * batch, 3, side, side))
    return _stepper(torch, loader, compile(_classifying(torch, model, optimizer)))


def gpt(torch: Any, small: bool = False, compile: Compile = unchanged) -> Step:
    """Six layers of width 384 on batches of 32 x 256 characters, with clipped gradients."""
    nn, functional = torch.nn, torch.nn.functional
    batch, length, width = (2, 8, 24) if small else (32, 256, 384)
    vocabulary, heads = 65, 6

    class Block(nn.Module):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
            self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.mlp = nn.Sequential(
                nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            )

        def forward(self, x: Any) -> Any:
            b, t, c = x.size()
            parts = self.qkv(self.norm1(x)).split(c, dim=2)
            q, k, v = (part.view(b, t, heads, c // heads).transpose(1, 2) for part in parts)
            y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.projection(y.transpose(1, 2).contiguous().view(b, t, c))
            return x + self.mlp(self.norm2(x))

    class GPT(nn.Module):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.tokens = nn.Embedding(vocabulary, width)
            self.positions = nn.Embedding(length, width)
            self.blocks = nn.Sequential(*(Block() for _ in range(6)))
            self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocabulary)

        def forward(self, tokens: Any) -> Any:
            places = torch.arange(tokens.size(1), device=tokens.device)
            return self.head(self.norm(self.blocks(self.tokens(tokens) + self.positions(places))))

    model = _seeded(torch, GPT())
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    loader = _loader(torch, batch, *_texts(32 * batch, length, vocabulary))
    return _stepper(torch, loader, compile(_classifying(torch, model, optimizer, clip=True)))


def lstm(torch: Any, small: bool = False, compile: Compile = unchanged) -> Step:
    """An LSTM of 128 on batches of 32 x 64 characters, with clipped gradients."""
    nn = torch.nn
    batch, length, width = (4, 8, 8) if small else (32, 64, 128)
    vocabulary = 65

    class Net(nn.Module):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.embedding = nn.Embedding(vocabulary, width)
            self.lstm = nn.LSTM(width, width, batch_first=True)
            self.head = nn.Linear(width, vocabulary)

        def forward(self, tokens: Any) -> Any:
            out, _ = self.lstm(self.embedding(tokens))
            return self.head(out)

    model = _seeded(torch, Net())
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    loader = _loader(torch, batch, *_texts(32 * batch, length, vocabulary))
    return _stepper(torch, loader, compile(_classifying(torch, model, optimizer, clip=True)))


PROGRAMS: dict[str, Callable[..., Step]] = {
    "mlp": mlp,
    "mlp_transform": mlp_transform,
    "cnn": cnn,
    "resnet": resnet,
    "gpt": gpt,
    "lstm": lstm,
}
