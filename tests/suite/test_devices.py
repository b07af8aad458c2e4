import asyncio

import pytest

import pyweb_tensor as pw
from pyweb_tensor._src.backends.webgpu.driver import DEFAULT_LIMITS
from pyweb_tensor._src.graph.node import constant
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import wrap


def test_the_device_is_the_one_asked_for(device, request):
    kind, _, portable = request.config.getoption("--device").partition("-")
    assert device.kind == kind
    assert device.name
    assert pw.default_device() == device == pw.ones(1).device == asyncio.run(pw.init())
    assert pw.is_available(kind)
    if portable:
        assert device.limits == DEFAULT_LIMITS
        assert "subgroups" not in device.features


def test_an_unknown_device_raises_and_changes_nothing(device):
    for call in (pw.set_default_device, lambda kind: asyncio.run(pw.init(kind))):
        with pytest.raises(pw.DeviceError, match="no device 'cuda'"):
            call("cuda")
    assert not pw.is_available("cuda")
    assert pw.default_device() == device


def test_tensors_stay_on_the_device_they_were_made_on(device):
    made = pw.arange(3)
    pw.set_default_device("cpu")
    try:
        assert pw.ones(1).device == "cpu"
        assert (made + 1).device == pw.zeros_like(made).device == device
    finally:
        pw.set_default_device(device)


def test_moving_and_mixing(device):
    made = pw.arange(3) * 2
    moved = made.to_device("cpu")
    assert (moved + 1).device == "cpu"
    assert (moved.to_device(device) + made).tolist() == [0, 4, 8]
    if device.kind != "cpu":
        with pytest.raises(pw.DeviceError, match=rf"add: .*{device.kind}.*cpu.*to_device"):
            made + moved


def test_starting_work_that_has_no_device_beside_work_that_is_built_on_it(device):
    loose = constant(1, pw.float32, (2,)) + 1
    placed = loose * node_of(pw.ones(2))
    backlog.start([placed, loose])
    assert (wrap(placed).tolist(), wrap(loose).tolist()) == ([2, 2], [2, 2])
