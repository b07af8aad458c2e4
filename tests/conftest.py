import sys

import pytest
from hypothesis import HealthCheck, settings
from support.safari import faults_in

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000)
settings.register_profile("brief", settings.get_profile("quick"), max_examples=12)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["cpu", "wasm", "webgl", "webgpu", "webgpu-portable", "unnamed"],
        default="webgpu",
        help="where tests/suite computes; webgpu-portable is WebGPU at its default limits, and "
        "unnamed is the library's own choice, which leaves tiny graphs on the host",
    )


@pytest.fixture(scope="session")
def safari_faults():
    """The faults in the shaders that reach wgpu, which are the ones that a browser would get."""
    found = []
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform != "emscripten":
            from wgpu.backends.wgpu_native import GPUDevice

            create = GPUDevice.create_shader_module

            def checked(device, *, code, **options):
                found.extend(faults_in(code))
                return create(device, code=code, **options)

            patch.setattr(GPUDevice, "create_shader_module", checked)
        yield found


@pytest.fixture(autouse=True)
def every_shader_is_valid_for_safari(safari_faults):
    yield
    faults = set(safari_faults)
    safari_faults.clear()
    assert not faults


def pytest_collection_modifyitems(config, items):
    """Leaves out what would learn nothing on this device."""
    useless = "not_on_cpu" if config.getoption("--device") == "cpu" else "cpu_only"
    if dropped := [item for item in items if item.get_closest_marker(useless)]:
        config.hook.pytest_deselected(items=dropped)
        items[:] = [item for item in items if not item.get_closest_marker(useless)]
