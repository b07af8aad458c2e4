"""Watches wgpu-py, and makes it fail on request. web/probe.js is its twin, and gives the names."""

import math
import weakref

import wgpu
from wgpu.backends import wgpu_native


class _Calls:
    """wgpu's C interface, in a form that can be patched."""

    def __init__(self, lib):
        self._lib = lib

    def __getattr__(self, name):
        return getattr(self._lib, name)


class DesktopProbe:
    def __init__(self, patch):
        self.budget = math.inf
        self.refusals = 0
        self.failNextSubmit = False
        self.failNextUpload = False
        self._edit = ("", "")
        self._buffers = weakref.WeakSet()
        self._devices = set()

        def wrap(owner, name, replacement):
            original = getattr(owner, name)
            patch.setattr(owner, name, lambda *args, **kw: replacement(original, *args, **kw))

        wrap(wgpu_native.GPUDevice, "create_buffer", self._create_buffer)
        wrap(wgpu_native.GPUDevice, "create_shader_module", self._create_shader_module)
        patch.setattr(wgpu_native, "lib", _Calls(wgpu_native.lib))
        wrap(wgpu_native.lib, "wgpuComputePassEncoderDispatchWorkgroups", self._dispatch)
        wrap(wgpu_native.GPUQueue, "write_buffer", self._write_buffer)

    def liveBytes(self):
        return sum(buffer.size for buffer in self._buffers)

    def editShaders(self, text, replacement):
        self._edit = (text, replacement)

    def lose(self):
        while self._devices:
            self._devices.pop().destroy()

    def _create_buffer(self, original, device, *, size, usage, **options):
        self._devices.add(device)
        if self.budget < math.inf and self.liveBytes() + size > self.budget:
            self.refusals += 1
            raise wgpu.GPUOutOfMemoryError("Not enough memory left")
        buffer = original(device, size=size, usage=usage, **options)
        self._buffers.add(buffer)
        return buffer

    def _create_shader_module(self, original, device, *, code):
        return original(device, code=code.replace(*self._edit, 1))

    def _dispatch(self, original, compute, x, y, z):
        fail, self.failNextSubmit = self.failNextSubmit, False
        original(compute, 2**32 - 1 if fail else x, y, z)

    def _write_buffer(self, original, queue, buffer, offset, data):
        if self.failNextUpload and buffer.usage & wgpu.BufferUsage.STORAGE:
            self.failNextUpload = False
            raise wgpu.GPUValidationError("The upload failed")
        original(queue, buffer, offset, data)
