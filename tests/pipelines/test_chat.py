"""Chat templates on both hosts, beside `apply_chat_template`."""

import json
from pathlib import Path

import pytest
import transformers
from chat_cases import CHAT, FAILING, TEMPLATES
from huggingface_hub import hf_hub_download
from hypothesis import given, settings, strategies as st
from tiny_models import edit, save_tokenizer
from tokenizer_cases import HUB

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.io.sources import ModelSource
from pyweb_tensor.pipelines import _chat as chat
from pyweb_tensor.pipelines._config import Config
from pyweb_tensor.pipelines._tokenizer.tokenizer import load_tokenizer

SPACE = st.text(" \t\na", max_size=3)
SIGN = st.sampled_from(["", "-", "+"])
TAGS = st.one_of(
    st.builds("{{%{} set a = 1 {}%}}".format, SIGN, SIGN),
    st.builds("{{#{} note {}#}}".format, SIGN, SIGN),
    st.builds("{{{{{} 1 {}}}}}".format, SIGN, st.sampled_from(["", "-"])),
)
OPERATORS = [*"+-*%~<", "//", "==", "in", "not in", "and", "or", "if", "if 0 else"]
OPERATORS += ["| length +", "is odd or"]
OPERANDS = st.sampled_from(
    [*"013", "-2", "'a'", "''", "[1]", "none", "true", "nothing", "(not 2)", "messages[0].role"]
)


@pytest.fixture(scope="module", autouse=True, params=["desktop", "browser"])
def host(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chat, "IN_PYODIDE", request.param == "browser")
        yield request.param


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """For a template, our prompt and that of `transformers`, as functions to call."""
    folder = tmp_path_factory.mktemp("chat")
    save_tokenizer(folder)
    edit(folder / "tokenizer_config.json", image_token="<i>", add_bos_token=True)
    theirs, source = transformers.AutoTokenizer.from_pretrained(folder), ModelSource(folder)
    values = run_blocking(load_tokenizer(source, Config({}))).config.values

    def prompts(template, messages=CHAT):
        ours = run_blocking(chat.load_chat(source, Config(values | {"chat_template": template})))
        return lambda: ours(messages), lambda: applied(theirs, messages, chat_template=template)

    return prompts


def applied(tokenizer, messages, **options):
    return tokenizer.apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True, **options
    )


def prompt_of(folder):
    source = ModelSource(folder)
    config = run_blocking(load_tokenizer(source, Config({"model_type": "gpt2"}))).config
    return run_blocking(chat.load_chat(source, config))(CHAT)


def outcome(prompt):
    try:
        return prompt()
    except Exception:
        return None


@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_a_template_gives_the_prompt_of_transformers(both, template):
    ours, theirs = both(template)
    assert ours() == theirs()


@pytest.mark.parametrize("template", FAILING)
def test_what_fails_in_transformers_fails(both, template):
    ours, theirs = both(template)
    assert outcome(theirs) is None
    with pytest.raises(ValueError, match="chat template failed"):
        ours()


@settings(max_examples=150)
@given(SPACE, st.lists(st.tuples(TAGS, SPACE).map("".join), min_size=1, max_size=4))
def test_the_space_around_tags(both, first, rest):
    ours, theirs = both(first + "".join(rest))
    assert ours() == theirs()


@settings(max_examples=150)
@given(
    OPERANDS, st.lists(st.tuples(st.sampled_from(OPERATORS), OPERANDS).map(" ".join), max_size=3)
)
def test_operators_bind_as_in_jinja(both, first, rest):
    ours, theirs = both(f"{{{{ {first} {' '.join(rest)} }}}}")
    assert outcome(ours) == outcome(theirs)


def test_a_real_template(both):
    file = Path(hf_hub_download(HUB["SmolLM2"], "tokenizer_config.json"))
    ours, theirs = both(json.loads(file.read_bytes())["chat_template"], CHAT[1:3])
    assert ours() == theirs()


def test_where_the_template_and_its_tokens_come_from(tmp_path):
    def check():
        assert prompt_of(tmp_path) == applied(
            transformers.AutoTokenizer.from_pretrained(tmp_path), CHAT
        )

    save_tokenizer(tmp_path)
    named = [
        {"name": name, "template": name + "{{ eos_token ~ unk_token }}"}
        for name in ("tool_use", "default")
    ]
    edit(
        tmp_path / "tokenizer_config.json", chat_template=named[:1], tokenizer_class="GPT2Tokenizer"
    )
    with pytest.raises(ValueError, match="tool_use, none is named default"):
        prompt_of(tmp_path)
    edit(tmp_path / "tokenizer_config.json", chat_template=named)
    check()
    edit(tmp_path / "special_tokens_map.json", eos_token={"content": "<end>"})
    check()
    (tmp_path / "chat_template.jinja").write_bytes(b"file\r\n{{ eos_token }}\r\n")
    check()


@pytest.mark.parametrize(
    ("template", "message"),
    [("{{ 'a' | wordcount }}", "filter 'wordcount'"), ("{% with %}{% endwith %}", "tag 'with'")],
)
def test_what_a_browser_lacks_is_named(both, host, template, message):
    ours, theirs = both(template)
    if host == "desktop":
        assert ours() == theirs()
    else:
        with pytest.raises(NotImplementedError, match=message):
            ours()
