"""LeNet-5 on MNIST, a few steps at a time, so that a run can stop and go on anywhere."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

import pyweb_tensor as pw

SCHEDULERS = ("cosine", "step", "plateau", "constant")
SHIFT = 2  # Each batch is moved by up to this many pixels each way.
TEST_BATCH = 1000


@dataclass(frozen=True)
class Settings:
    data: str | None = None
    label: str | None = None
    epochs: int = 12
    batch_size: int = 64
    lr: float = 0.004
    scheduler: str = "cosine"
    warmup: float = 1.0
    patience: int | None = None
    seed: int = 0


@dataclass
class Progress:
    """The loss of each step of this epoch, and the rest for each finished epoch."""

    step_losses: list[float] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    test_losses: list[float] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)


def lenet() -> pw.nn.Sequential:
    nn = pw.nn
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )


class Run:
    def __init__(self, settings: Settings, digits: pw.datasets.Digits, progress: Progress) -> None:
        self.settings, self.digits, self.progress = settings, digits, progress
        self.epoch_steps = len(digits.train_labels) // settings.batch_size
        self.total_steps = settings.epochs * self.epoch_steps
        pw.random.seed(settings.seed)
        self.model = lenet()
        self.optimizer = pw.optim.Adam(self.model.parameters(), lr=settings.lr)
        self.scheduler = pw.optim.lr_scheduler.LambdaLR(self.optimizer, self._rate_factor)
        self._losses = pw.zeros(self.epoch_steps)
        self._step = pw.jit(self._learn)
        self._deal()

    @property
    def epoch(self) -> int:
        return len(self.progress.losses)

    @property
    def steps(self) -> int:
        return self.epoch * self.epoch_steps + len(self.progress.step_losses)

    @property
    def is_stalled(self) -> bool:
        losses, patience = self.progress.test_losses, self.settings.patience
        return bool(patience and losses and losses.index(min(losses)) < self.epoch - patience)

    @property
    def is_over(self) -> bool:
        return self.steps >= self.total_steps or self.is_stalled

    def advance(self, count: int) -> list[float]:
        """Takes up to `count` steps, no further than the epoch's end, and gives their losses."""
        start = len(self.progress.step_losses)
        stop = min(start + count, self.epoch_steps)
        for index in range(start, stop):
            self._step(self._batches, index, *self._shifts[index])
            self.scheduler.step()
        losses: list[float] = self._losses.tolist()[start:stop]
        self.progress.step_losses += losses
        if stop == self.epoch_steps:
            self._finish_epoch()
        return losses

    def _learn(self, batches: pw.Tensor, index: int, top: int, left: int) -> None:
        batch = batches[index]
        images = pw.nn.functional.pad(self.digits.train_images[batch], [SHIFT] * 4)
        scores = self.model(images[..., top : top + 28, left : left + 28])
        loss = pw.nn.functional.cross_entropy(scores, self.digits.train_labels[batch])
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self._losses[index] = loss.detach()

    def _deal(self) -> None:
        """An epoch's batches depend only on the seed and its number."""
        rng = np.random.default_rng([self.settings.seed, self.epoch])
        order = rng.permutation(len(self.digits.train_labels)).astype(np.int32)
        used = order[: self.epoch_steps * self.settings.batch_size]
        self._batches = pw.tensor(used.reshape(self.epoch_steps, -1))
        self._shifts = rng.integers(2 * SHIFT + 1, size=(self.epoch_steps, 2)).tolist()

    def _finish_epoch(self) -> None:
        images, labels = self.digits.test_images, self.digits.test_labels
        loss, right = 0.0, 0
        with pw.no_grad():
            for start in range(0, len(labels), TEST_BATCH):
                part = slice(start, start + TEST_BATCH)
                scores = self.model(images[part])
                loss += float(pw.nn.functional.cross_entropy(scores, labels[part])) * len(scores)
                right += int((scores.argmax(1) == labels[part]).sum())
        progress = self.progress
        progress.losses.append(sum(progress.step_losses) / self.epoch_steps)
        progress.test_losses.append(loss / len(labels))
        progress.accuracies.append(right / len(labels))
        progress.step_losses = []
        self._deal()

    def _rate_factor(self, step: int) -> float:
        warmup = self.settings.warmup * self.epoch_steps
        if step + 1 < warmup:
            return (step + 1) / warmup
        done = max(step - warmup, 0) / max(self.total_steps - warmup, 1)
        losses = self.progress.test_losses
        setbacks = sum(losses[k] >= min(losses[:k]) for k in range(1, len(losses)))
        factors = {
            "cosine": (1 + math.cos(math.pi * done)) / 2,
            "step": 0.3 ** int(3 * done),
            "plateau": 0.5**setbacks,
            "constant": 1.0,
        }
        return factors[self.settings.scheduler]
