"""The `pyweb-tensor` command and the browser harness behind it."""

import io
import sys

from pyweb_tensor.cli._errors import ToolError, require_cli_extra


def main() -> None:
    """The entry point of the `pyweb-tensor` command."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Redirected on Windows, it has a code page.
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        require_cli_extra()
        from pyweb_tensor.cli._commands import cli

        cli(prog_name="pyweb-tensor")
    except ToolError as error:
        sys.exit(f"Error: {error}")
