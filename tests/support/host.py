"""Running on NumPy, whichever device is under test."""

from contextlib import contextmanager

import pyweb_tensor as pw


@contextmanager
def using_cpu():
    device = pw.default_device()
    pw.set_default_device("cpu")
    try:
        yield
    finally:
        pw.set_default_device(device)
