import pytest
from support.fixtures import device

__all__ = ["device"]


@pytest.fixture
def cuda(monkeypatch):
    """Lets `"cuda"` name the device, whatever that is."""
    monkeypatch.setattr("pyweb_tensor.torch._devices.has_gpu", lambda: True)
    monkeypatch.setattr("pyweb_tensor.torch.device._is_cuda_used", False)
