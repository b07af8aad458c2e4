from hypothesis import HealthCheck, settings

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
        choices=["cpu", "wasm", "webgl", "webgpu", "webgpu-portable"],
        default="webgpu",
        help="where tests/suite computes; webgpu-portable is WebGPU at its default limits",
    )
