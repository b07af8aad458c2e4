"""Which texts `embed` takes from its input. tests/pipelines checks the vectors."""

import json

import pytest
from click.testing import CliRunner

import pyweb_tensor as pw
from pyweb_tensor.cli import _commands as commands, _pretrained as pretrained
from pyweb_tensor.cli._errors import ToolError


@pytest.fixture
def embed(monkeypatch):
    """With a model whose vector is the length of the text."""

    def model(texts, prompt_name):
        return pw.tensor([[len(text)] for text in texts], device="cpu")

    monkeypatch.setattr(pretrained, "_load", lambda *_: model)
    return lambda text: json.loads(
        CliRunner().invoke(commands.cli, ["embed", "--json"], text, catch_exceptions=False).stdout
    )


@pytest.mark.parametrize("ending", ["", "\n", "\n\n\n", "\r\n\r\n", "\n \t\n  "])
def test_blank_lines_count_between_texts_but_not_after_them(embed, ending):
    found = embed(f"one\n\nthree{ending}")
    assert (found["texts"], found["embeddings"]) == (["one", "", "three"], [[3], [0], [5]])


@pytest.mark.parametrize("text", ["\n", " \r\n\r\n", "\ufeff"])
def test_blank_input_is_refused(embed, text):
    with pytest.raises(ToolError, match="give TEXT"):
        embed(text)
