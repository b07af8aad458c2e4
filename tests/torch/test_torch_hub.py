"""`torch.hub`, against a loopback server."""

from hashlib import sha256
from io import BytesIO

import pytest
from support.mock_host import mock_host
from support.pytorch import assert_alike, ours, real

WEIGHTS = {"weight": real.arange(6.0).view(2, 3)}
real.save(WEIGHTS, buffer := BytesIO())
NAME = f"net-{sha256(buffer.getvalue()).hexdigest()[:8]}.pth"


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with mock_host(dict.fromkeys([NAME, "net-0123abcd.pth"], buffer.getvalue())) as server:
        yield server


def test_weights_are_downloaded_once_to_where_pytorch_looks(host):
    for torch in (ours, ours, real):
        found = torch.hub.load_state_dict_from_url(f"{host.origin}/{NAME}?v=1", check_hash=True)
        if torch is ours:
            assert_alike(found, WEIGHTS)
    assert host.names == [NAME]


def test_a_download_with_another_hash_is_not_kept(host, tmp_path):
    with pytest.raises(RuntimeError, match="SHA-256"):
        ours.hub.load_state_dict_from_url(f"{host.origin}/net-0123abcd.pth", check_hash=True)
    assert not list(tmp_path.glob("hub/checkpoints/*"))


def test_fetching_code_is_refused_by_name():
    with pytest.raises(NotImplementedError, match=r"torch\.hub\.load"):
        ours.hub.load("pytorch/vision", "resnet18")
