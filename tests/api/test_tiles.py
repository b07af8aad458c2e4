"""Every tile shape that a product can be given, by default or by tuning."""

import pytest
from support.compare import check, small_ints

from pyweb_tensor._src.backends.webgpu.codegen import schedule
from pyweb_tensor._src.backends.webgpu.tuning import ALL_TILES
from pyweb_tensor._src.runtime.devices import devices


@pytest.mark.parametrize("tiles", ALL_TILES, ids=lambda tiles: "x".join(map(str, tiles)))
def test_aligned_and_ragged_operands(tiles, monkeypatch):
    monkeypatch.setattr(schedule, "default_tiles", lambda _: tiles)
    monkeypatch.setattr(devices.default, "plans", {})
    check(lambda _, a, b: a @ b, small_ints((136, 140)), small_ints((140, 140), 1))
    check(lambda _, a, b: a.mT @ b.T, small_ints((2, 133, 131)), small_ints((133, 133), 1))
