"""The Hub on the desktop, as a loopback mock. tests/faults/test_real_hosts.py has the browser."""

import time

import pytest
from huggingface_hub import constants
from support.mock_host import mock_hub

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.io.sources import ModelSource


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with mock_hub({"config.json": b"{}"}, tmp_path) as server:
        server.pauses = []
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


def test_offline_a_copy_needs_no_note_of_the_side_files_that_it_lacks(hub, monkeypatch):
    hub.files["added_tokens.json"] = b"[]"
    assert read("config.json", "added_tokens.json") == [b"{}", b"[]"]
    hub.rules = {"faults": {"*": [503] * 20}}
    with pytest.raises(OSError, match=r"cannot fetch adapter_config\.json"):
        read("adapter_config.json")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read("adapter_config.json", "added_tokens.json") == [None, b"[]"]
    with pytest.raises(OSError, match=r"cannot fetch modules\.json"):
        read("modules.json")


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
