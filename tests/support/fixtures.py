"""The device that a folder of tests runs on."""

import asyncio

import pytest

import pyweb_tensor as pw


@pytest.fixture(scope="session", autouse=True)
def device(request):
    """Asked for by name, so that a missing adapter fails every test, unless it is "unnamed"."""
    kind, _, portable = request.config.getoption("--device").partition("-")
    return asyncio.run(pw.init(None if kind == "unnamed" else kind, portable=bool(portable)))
