"""Running on wgpu as if it had another shader compiler."""

import asyncio
import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from scenarios import _forget_package, _import_package
from wgpu.backends.wgpu_native import GPUDevice


@contextlib.contextmanager
def rewriting_shaders(rewrite):
    """Gives a copy of the package on "webgpu", so that no other test meets its pipelines."""
    create, before = GPUDevice.create_shader_module, _forget_package()

    def rewritten(device, *, code):
        return create(device, code=rewrite(code))

    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(GPUDevice, "create_shader_module", rewritten)
            pw = _import_package()
            with ThreadPoolExecutor(1) as thread:  # Playwright may have a loop running on this one.
                thread.submit(asyncio.run, pw.init("webgpu")).result()
            yield pw
    finally:
        _forget_package()
        sys.modules.update(before)
