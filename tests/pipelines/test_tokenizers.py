"""The browser's tokenizer beside `tokenizers`, and the tokenizer's files beside `transformers`."""

import json

import pytest
import transformers
from tiny_models import edit
from tokenizer_cases import HUB, KINDS, PHRASES, definition, split, step, sweep, texts

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.io.sources import ModelSource
from pyweb_tensor.pipelines._config import read_config
from pyweb_tensor.pipelines._tokenizer import tokenizer
from pyweb_tensor.pipelines._tokenizer.pipeline import Pipeline

TEXTS = [*PHRASES, "", " a", "a<s>b <mask> c<new> <NEW>d", "a <|endoftext|>[SEP]<extra> <pad>"]
NEW = {"content": "<new>", "lstrip": True, "normalized": False, "special": False}
DECODER = {"added_tokens_decoder": {"5000": NEW, "0": {"content": "<s>", "rstrip": True}}}
EXTRA = {"additional_special_tokens": ["<extra>"]}
UNKNOWN = {"unk_token": "<unk>"}
# The kind of tokenizer.json, config.json's model_type, tokenizer_config.json, and other files.
FOLDERS = [
    ("pieces", "bert", UNKNOWN, {}),
    ("pieces", "distilbert", UNKNOWN | {"do_lower_case": False, "strip_accents": True}, {}),
    ("pieces", "bert", UNKNOWN | {"tokenize_chinese_chars": False, "cls_token": "<s>"}, {}),
    ("pieces", "mpnet", UNKNOWN | {"strip_accents": False}, {}),
    ("pieces", "bert", {"tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": True}, {}),
    (
        "pieces",
        "gpt2",
        UNKNOWN | {"tokenizer_class": "BertTokenizerFast", "clean_up_tokenization_spaces": True},
        {},
    ),
    ("roberta", "roberta", {}, {}),
    ("roberta", "gpt2", {"add_prefix_space": True, "clean_up_tokenization_spaces": True}, {}),
    ("roberta", "gpt2", DECODER | {"eos_token": None}, {}),
    ("roberta", "llama", DECODER | EXTRA | {"image_token": "<NEW>"}, {}),
    ("roberta", "llama", {"extra_special_tokens": {"image_token": "<extra>"}}, {}),
    ("roberta", "llama", {"split_special_tokens": True}, {}),
    ("roberta", "llama", {}, {"added_tokens.json": {"<new>": 5001, "<NEW>": 5000}}),
    (
        "roberta",
        "llama",
        {"eos_token": "</s>"},
        {"special_tokens_map.json": EXTRA | {"eos_token": NEW}},
    ),
    ("roberta", "llama", DECODER, {"special_tokens_map.json": {"eos_token": "<extra>"}}),
    ("roberta", "qwen2", {"tokenizer_class": "LlamaTokenizerFast"}, {}),
    ("roberta", "qwen3", {}, {}),
    ("llama3", "llama", {"tokenizer_class": "LlamaTokenizer"}, {}),
    ("llama2", "llama", {"tokenizer_class": "LlamaTokenizer", "add_eos_token": True}, {}),
    ("llama2", "llama", {"tokenizer_class": "LlamaTokenizer", "legacy": True}, {}),
    ("llama2", "llama", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}, {}),
    ("llama2", "mistral", {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False}, {}),
    ("unigram", "xlm-roberta", {}, {}),
    ("unigram", "camembert", {"add_prefix_space": False}, {}),
    ("unigram", "llama", {"clean_up_tokenization_spaces": True}, {}),
]


@pytest.fixture(params=["desktop", "browser"])
def host(request, monkeypatch):
    monkeypatch.setattr(tokenizer, "IN_PYODIDE", request.param == "browser")


@pytest.mark.parametrize("name", [*HUB, *KINDS])
def test_offsets_in_a_browser_are_those_of_tokenizers(name):
    engines = [x(json.loads(definition(name))) for x in (Pipeline, tokenizer.InRust)]
    for text in texts(60):
        if text[:1] < " " and name == "XLM-R":
            continue  # Where SentencePiece drops the first character, `tokenizers` is off by one.
        got, expected = (engine.locate(text) for engine in engines)
        assert got == expected, text


def save(folder, kind, family, settings, **changes):
    (folder / "tokenizer.json").write_text(json.dumps(json.loads(definition(kind)) | changes))
    edit(folder / "config.json", model_type=family)
    edit(folder / "tokenizer_config.json", **settings)


def load(folder):
    source = ModelSource(folder)
    model = run_blocking(read_config(source, "config.json"))
    return run_blocking(tokenizer.load_tokenizer(source, model))


@pytest.mark.parametrize("name", [*HUB, *KINDS])
def test_python_gives_the_ids_and_texts_that_rust_does(name):
    ours = Pipeline(json.loads(definition(name)))
    encoded, decoded = sweep(name, 400)
    assert [text for text, ids in encoded if ours.encode(text, True) != ids] == []
    assert [text for ids, text in decoded if ours.decode(ids) != text] == []


@pytest.mark.parametrize(("kind", "family", "settings", "files"), FOLDERS)
def test_the_files_are_read_as_transformers_reads_them(
    tmp_path, host, kind, family, settings, files
):
    save(tmp_path, kind, family, settings)
    for name, values in files.items():
        edit(tmp_path / name, **values)
    ours, theirs = load(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path)
    for text in TEXTS:
        ids = theirs(text).input_ids
        assert ours.encode(text) == ids, text
        stream = tokenizer.Detokenizer(ours, [])
        pieces = [*map(stream.add, ids), stream.rest()]
        assert "".join(pieces) == theirs.decode(ids, skip_special_tokens=True), text


@pytest.mark.parametrize("file", ["tokenizer.json", "tokenizer_config.json"])
def test_either_file_can_truncate_on_the_left(tmp_path, file):
    cut = {"direction": "Left", "max_length": 99, "strategy": "LongestFirst", "stride": 0}
    save(tmp_path, "roberta", "roberta", {})
    edit(
        tmp_path / file,
        **{"truncation": cut} if file == "tokenizer.json" else {"truncation_side": "left"},
    )
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    text = " ".join(PHRASES[:3])
    assert (
        load(tmp_path).truncated(text, 6) == theirs(text, truncation=True, max_length=6).input_ids
    )


def test_a_byte_level_model_keeps_the_splits_that_it_was_trained_with(tmp_path, host):
    save(tmp_path, "SmolLM2", "llama", {"tokenizer_class": "GPT2Tokenizer"})
    ours, trained = load(tmp_path), tokenizer.InRust(json.loads(definition("SmolLM2")))
    assert [text for text in texts(0) if ours.encode(text) != trained.encode(text, True)] == []


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer_class": "BertJapaneseTokenizer"},
        {"fix_mistral_regex": True},
        {"fast_tokenizer_files": ["tokenizer.4.0.json"]},
        {"sanitize_control_tokens": True},
    ],
)
def test_other_settings_are_refused_by_name(tmp_path, settings):
    save(tmp_path, "pieces", "bert", settings)
    with pytest.raises(NotImplementedError, match=next(iter(settings))):
        load(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pre_tokenizer": step("UnicodeScripts")}, "UnicodeScripts"),
        ({"pre_tokenizer": split(r"\p{Han}+")}, "Han"),
        ({"pre_tokenizer": split(r"[\p{L}&&[^a]]")}, "&&"),
        ({"pre_tokenizer": split(r"\d{2}+")}, r"\{2\}\+"),
        ({"decoder": step("CTC")}, "CTC"),
    ],
)
def test_a_step_that_browsers_lack_is_refused_by_name(changes, message):
    with pytest.raises(NotImplementedError, match=f"{message}.* in a browser"):
        Pipeline(json.loads(definition("words")) | changes)


def test_half_a_character_is_named(tmp_path, host):
    save(tmp_path, "roberta", "gpt2", {})
    with pytest.raises(ValueError, match=r"surrogate '\\ud83d' at 1"):
        load(tmp_path).encode("a\ud83d")
