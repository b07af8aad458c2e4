"""Runs pytest inside Pyodide, on the arguments of this script."""

import asyncio
import inspect
import sys

import pytest

# Imported before pytest extends sys.path, so that a checkout cannot stand in for the wheel.
import pyweb_tensor  # noqa: F401


class AsyncTests:
    """Lets tests be `async def`, as they must be to use `await t.data()`."""

    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        test = pyfuncitem.obj
        if not inspect.iscoroutinefunction(test):
            return None
        names = inspect.signature(test).parameters
        fixtures = {name: value for name, value in pyfuncitem.funcargs.items() if name in names}
        asyncio.run(test(**fixtures))
        return True


if __name__ == "__main__":
    del sys.path[0]  # This folder is not part of the user's project.
    early_import = "ignore:Module already imported:pytest.PytestAssertRewriteWarning"
    arguments = ["-W", early_import, *sys.argv[1:]]
    sys.exit(pytest.main(arguments, plugins=[AsyncTests()]))
