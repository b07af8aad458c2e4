import pytest
from support.fixtures import device

import pyweb_tensor as pw

__all__ = ["device"]


@pytest.fixture
def on_numpy(device):
    pw.set_default_device("cpu")
    yield
    pw.set_default_device(device)
