"""Text to token ids and back, by Hugging Face's own library for the host."""

from collections.abc import Sequence
from typing import Any

from pyweb_tensor.backends.browser import IN_PYODIDE, call
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.errors import FormatError
from pyweb_tensor.io.sources import ModelSource
from pyweb_tensor.models.config import Config
from pyweb_tensor.models.files import read_config, read_text
from pyweb_tensor.models.scripts import TOKENIZERS

UNFINISHED = "\N{REPLACEMENT CHARACTER}"  # What the first bytes of a character decode to.
# Settings of tokenizer_config.json that `transformers` puts before those of tokenizer.json: for
# each part of the tokenizer and its type, the part's own name for the setting.
OVERRIDES = {
    ("normalizer", "BertNormalizer"): {
        "do_lower_case": "lowercase",
        "strip_accents": "strip_accents",
        "tokenize_chinese_chars": "handle_chinese_chars",
    },
    ("pre_tokenizer", "ByteLevel"): {"add_prefix_space": "add_prefix_space"},
}
PLAIN_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")  # These override nothing.


class Tokenizer:
    """`config` is the model's tokenizer_config.json."""

    config: Config

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """The ids of a text, neither truncated nor padded."""
        raise NotImplementedError

    def decode(self, ids: Sequence[int]) -> str:
        """The text of some ids, without the special tokens."""
        raise NotImplementedError

    def truncated(self, text: str, limit: int) -> list[int]:
        """At most `limit` ids, with the special tokens still at both ends."""
        ids = self.encode(text)
        if len(ids) <= limit:
            return ids
        framed, bare = self.encode("a"), self.encode("a", False)
        before = framed.index(bare[0])
        after = len(framed) - before - len(bare)
        if self.config.get("truncation_side") == "left":
            return ids[:before] + ids[len(ids) - limit + before :]
        return ids[: limit - after] + ids[len(ids) - after :]


def _configured(parts: Any, config: Config) -> Any:
    """Rust's tokenizer and JavaScript's parsed tokenizer.json have the same attributes."""
    if config.get("tokenizer_class") not in PLAIN_CLASSES:
        for (role, kind), names in OVERRIDES.items():
            part = getattr(parts, role, None)
            if getattr(part, "type", type(part).__name__) == kind:
                for key in names.keys() & config.values.keys():
                    setattr(part, names[key], config[key])
    return parts


class _InRust(Tokenizer):
    def __init__(self, definition: str, config: Config) -> None:
        import tokenizers

        self.config = config
        self._inner = _configured(tokenizers.Tokenizer.from_str(definition), config)
        self._inner.no_padding()
        self._inner.no_truncation()

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        return list(self._inner.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._inner.decode(list(ids), skip_special_tokens=True))


class _InJavaScript(Tokenizer):
    def __init__(self, definition: str, config: Config, library: Any) -> None:
        import js

        self.config = config
        parts = _configured(call(js.JSON, "parse", definition), config)
        self._inner = library.Tokenizer.new(parts, js.Object.new())

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        options = {"add_special_tokens": add_special_tokens}
        ids: list[int] = call(self._inner, "encode", text, options).ids.to_py()
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return str(call(self._inner, "decode", list(ids), options)) if ids else ""


def load_tokenizer(source: ModelSource) -> Steps[Tokenizer]:
    definition = yield from read_text(source, "tokenizer.json")
    if definition is None:
        raise FileNotFoundError(
            f"{source.name} has no tokenizer.json; transformers writes one with "
            "AutoTokenizer.from_pretrained(model).save_pretrained(folder)"
        )
    config = yield from read_config(source, "tokenizer_config.json")
    library = (yield from TOKENIZERS.load()) if IN_PYODIDE else None
    try:
        return (
            _InJavaScript(definition, config, library) if library else _InRust(definition, config)
        )
    except ImportError:
        raise ImportError("tokenizing needs the `hub` extra: pyweb-tensor[hub]") from None
    except Exception as error:  # Neither library has a narrower class.
        raise FormatError(
            f"tokenizer.json of {source.name} is no tokenizer ({error}); it starts with "
            f"{definition[:40]!r}"
        ) from None


def check_ids(ids: Sequence[int], vocab_size: int) -> None:
    if ids and max(ids) >= vocab_size:
        raise FormatError(
            f"the tokenizer gave the id {max(ids)}, but the model has {vocab_size} tokens; "
            "they do not belong together"
        )


class Detokenizer:
    """Text for tokens as they arrive. A token's spelling can depend on those before it."""

    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int]) -> None:
        self._decode = tokenizer.decode
        self._context = list(prompt)
        self._known = len(self._decode(prompt))
        self._pending: list[int] = []

    def add(self, token: int) -> str:
        """The text that it completes, which is none in the middle of a character."""
        self._pending.append(token)
        text = self.rest()
        if not text or text.endswith(UNFINISHED):
            return ""
        self._context, self._pending = self._pending, []
        self._known = len(self._decode(self._context))
        return text

    def rest(self) -> str:
        return self._decode(self._context + self._pending)[self._known :]
