"""The command line of a headless Chromium that has WebGPU. Nothing drives it but its page."""

import os
import sys
from pathlib import Path

FLAGS = [
    "--headless",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--enable-logging=stderr",
    "--remote-debugging-port=0",  # Without it, a headless browser ends once its page has loaded.
    "--enable-unsafe-webgpu",
    # Gives the card's name, and timestamps that are not rounded to more than a short kernel's time.
    "--enable-webgpu-developer-features",
    # Dawn withholds float16 on NVIDIA's Vulkan driver alone, and the peers have no row without it.
    "--enable-dawn-features=vulkan_enable_f16_on_nvidia",
]
HARDWARE = ["--enable-gpu", "--ignore-gpu-blocklist"]
if sys.platform == "linux":
    HARDWARE += ["--enable-features=Vulkan", "--use-angle=vulkan", "--disable-vulkan-surface"]
SOFTWARE = [
    "--enable-unsafe-swiftshader",
    "--enable-features=Vulkan",
    *(f"--use-{part}=swiftshader" for part in ("vulkan", "angle", "webgpu-adapter")),
]
NO_GPU = ["--disable-gpu"]


def command(chromium: Path, adapter: list[str], url: str, profile: Path) -> list[str]:
    flags = [*FLAGS, *adapter, f"--user-data-dir={profile}"]
    if sys.platform == "linux" and os.geteuid() == 0:  # Its sandbox refuses to run as root.
        flags.append("--no-sandbox")
    return [str(chromium), *flags, url]
