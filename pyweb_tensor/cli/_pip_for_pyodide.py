"""A script that is pip, with other values for dependency markers: `pip_for_pyodide.py JSON ARGS`.

pip's --platform and --python-version choose the wheels, but it evaluates markers such as
`sys_platform == "emscripten"` for the Python that runs it, and has no option for that.
"""

import importlib
import json
import runpy
import sys

if __name__ == "__main__":
    markers = importlib.import_module("pip._vendor.packaging.markers")
    environment = markers.default_environment() | json.loads(sys.argv.pop(1))
    vars(markers)["default_environment"] = environment.copy
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
