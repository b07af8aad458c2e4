"""The Hub on the desktop, as a loopback mock. tests/faults/test_real_hosts.py has the browser."""

import time

import pytest
from huggingface_hub import constants
from support.mock_host import mock_host

from pyweb_tensor.backends.steps import run_blocking
from pyweb_tensor.io.sources import ModelSource

MISSING = {"missing": [404, {"X-Error-Code": "EntryNotFound"}]}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with mock_host({"config.json": b"{}"}) as server:
        for name, value in {
            "ENDPOINT": server.origin,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.origin
            + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        server.rules, server.pauses = MISSING, []
        monkeypatch.setattr(time, "sleep", server.pauses.append)
        yield server


def read(*names):
    return [run_blocking(ModelSource("me/model").read(name)) for name in names]


@pytest.mark.parametrize("fault", [429, 503, "hang up"])
def test_the_cache_stands_in_for_files_and_for_missing_ones(hub, fault):
    assert read("config.json", "absent.json") == [b"{}", None]
    hub.rules = {"faults": {"*": [fault] * 20}}
    assert read("config.json", "absent.json") == [b"{}", None]
    assert not hub.pauses
    with pytest.raises(OSError, match=r"cannot fetch unknown\.json"):
        read("unknown.json")


def test_a_file_that_was_missing_may_arrive(hub):
    assert read("late.json") == [None]
    hub.files["late.json"] = b"[]"
    assert read("late.json") == [b"[]"]


def test_a_passing_failure_is_retried(hub):
    hub.rules = {"faults": {"*": [429, 503, 408]}}
    assert read("config.json") == [b"{}"]


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [
        (401, "GatedRepo", "is gated"),
        (403, "GatedRepo", "is gated"),
        (404, "RevisionNotFound", "no such revision"),
        (401, "RepoNotFound", "no public model"),
    ],
)
def test_an_error_is_named(hub, status, code, words):
    hub.rules = {"faults": {"*": [[status, {"X-Error-Code": code}]] * 9}}
    with pytest.raises(OSError, match=words):
        read("config.json")
