"""Data to train on."""

from pyweb_tensor.datasets._mnist import Digits, mnist, mnist_async

__all__ = ["Digits", "mnist", "mnist_async"]
