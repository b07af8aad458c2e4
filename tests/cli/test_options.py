"""What all commands have in common. tests/unit/test_surface.py holds their flags."""

import re
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from pyweb_tensor.cli import _commands as commands
from pyweb_tensor.cli._errors import ToolError

MANUAL = "".join(
    (Path(__file__).parents[2] / f"docs/{name}.md").read_text("utf-8")
    for name in ("command-line", "models", "weights")
)


def invoke(*args):
    return CliRunner().invoke(commands.cli, args, catch_exceptions=False)


@pytest.mark.parametrize("name", commands.cli.commands)
def test_each_option_is_in_the_help_and_in_the_manual(name):
    for option in commands.cli.commands[name].params:
        if isinstance(option, click.Option):
            assert option.help, option.name
            assert re.search(rf"(?<![\w-])({'|'.join(option.opts)})(?![\w-])", MANUAL), option.name


def test_no_summary_is_cut_short():
    assert not re.search(r"\.\.\.$", invoke("--help").output.partition("Commands:")[2], re.M)


@pytest.mark.parametrize("name", ["run", "export"])
def test_a_notebook_is_not_taken_for_a_script(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.ipynb").write_text('{"cells": [], "nbformat": 4}')
    result = invoke(name, "mine.ipynb")
    assert result.exit_code == 2
    assert "nbconvert" in result.stderr


@pytest.mark.parametrize("name", ["info", "bench"])
def test_an_adapter_is_not_ignored_on_the_desktop(name):
    result = invoke(name, "--desktop", "--adapter", "hardware")
    assert result.exit_code == 2
    assert "does not go with --desktop" in result.stderr


def test_a_cache_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    (tmp_path / "taken").touch()
    monkeypatch.setenv("PYWEB_TENSOR_CACHE", str(tmp_path / "taken"))
    with pytest.raises(ToolError, match="taken: "):
        invoke("info")
