"""Text to token ids and back: by `tokenizers` on the desktop, and in Python in a browser."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pyweb_tensor._src.backends.browser import IN_PYODIDE
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.io.sources import ModelSource
from pyweb_tensor.pipelines._models.config import Config, read_json
from pyweb_tensor.pipelines._tokenizer.decoders import cleaned_up
from pyweb_tensor.pipelines._tokenizer.pipeline import Pipeline
from pyweb_tensor.pipelines._tokenizer.settings import configured, read_settings
from pyweb_tensor.pipelines._tokenizer.subwords import model_kind

UNFINISHED = "\N{REPLACEMENT CHARACTER}"  # What the first bytes of a character decode to.
LOOSE_SPACE = re.compile(r" (n'?|'[vr]?)?\Z")  # The next token may yet have it cleaned up.
SURROGATE = re.compile(r"[\ud800-\udfff]")
FORCED_CLEAN_UP = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"


class InRust:
    def __init__(self, definition: Any, splits_special: bool = False) -> None:
        import tokenizers

        self._inner = tokenizers.Tokenizer.from_str(json.dumps(definition))
        self._inner.encode_special_tokens = splits_special

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        return list(self._inner.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._inner.decode(list(ids), skip_special_tokens=True))


class Tokenizer:
    """`config` is the model's tokenizer_config.json."""

    def __init__(self, definition: Any, config: Config) -> None:
        self.config = config
        self.cleans_up = config.get("clean_up_tokenization_spaces", False) and (
            model_kind(definition["model"]) != "BPE" or config.get(FORCED_CLEAN_UP, False)
        )
        engine = Pipeline if IN_PYODIDE else InRust
        self._engine = engine(definition, config.get("split_special_tokens", False))

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """The ids of a text, neither truncated nor padded."""
        if half := SURROGATE.search(text):
            raise ValueError(f"cannot tokenize the lone surrogate {half[0]!a} at {half.start()}")
        return self._engine.encode(text, add_special_tokens)

    def decode(self, ids: Sequence[int]) -> str:
        """The text of some ids, without the special tokens."""
        return self._engine.decode(ids)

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


def load_tokenizer(
    source: ModelSource, model: Config, lower_case: bool = False
) -> Steps[Tokenizer]:
    """`model` is the config.json beside it."""
    file = yield from read_json(source, "tokenizer.json", None)
    if file is None:
        raise FileNotFoundError(
            f"{source.lacks('no tokenizer.json')}; transformers writes one with "
            "AutoTokenizer.from_pretrained(model).save_pretrained(folder)"
        )
    settings = yield from read_settings(source)
    try:
        definition, settings = configured(file, settings, model)
        if lower_case:
            steps = [{"type": "Lowercase"}, definition.get("normalizer")]
            definition["normalizer"] = {"type": "Sequence", "normalizers": [*filter(None, steps)]}
        return Tokenizer(definition, settings)
    except ImportError:
        raise ImportError("tokenizing needs the `hub` extra: pyweb-tensor[hub]") from None
    except (FormatError, NotImplementedError, MemoryError):
        raise
    except Exception as error:  # `tokenizers` has no narrower class.
        raise FormatError(
            f"tokenizer.json of {source.name}, with its settings, is no tokenizer ({error!r})"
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
        self._cleans_up = tokenizer.cleans_up
        self._context = list(prompt)
        self._known = len(self._decode(prompt))
        self._pending: list[int] = []

    def add(self, token: int) -> str:
        """The text that it completes, which is none in the middle of a character."""
        self._pending.append(token)
        text = self.rest()
        if (
            not text
            or text.endswith(UNFINISHED)
            or (self._cleans_up and LOOSE_SPACE.search(self._raw()))
        ):
            return ""
        self._context, self._pending = self._pending, []
        self._known = len(self._decode(self._context))
        return text

    def rest(self) -> str:
        return cleaned_up(self._raw()) if self._cleans_up else self._raw()

    def _raw(self) -> str:
        return self._decode(self._context + self._pending)[self._known :]
