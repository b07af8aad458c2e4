"""Text to token ids and back: by `tokenizers` on the desktop, and in Python in a browser."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from pyweb_tensor._src.backends.browser import IN_PYODIDE
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.io.sources import ModelSource
from pyweb_tensor.pipelines._config import Config, read_config, read_json, read_text
from pyweb_tensor.pipelines._tokenizer.framing import Framed, fitted, framed, template
from pyweb_tensor.pipelines._tokenizer.offsets import Token
from pyweb_tensor.pipelines._tokenizer.pipeline import Pipeline, model_kind, vocabulary
from pyweb_tensor.pipelines._tokenizer.text import cleaned_up

# What `transformers` makes of tokenizer.json, given the files beside it.
# Its tokenizer classes keep the file's vocabulary, and build the other steps from their settings.

Json = dict[str, Any]
T = TypeVar("T", bound=Sequence[Any])

SPACE_MARK = "\N{LOWER ONE EIGHTH BLOCK}"
QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
ROLES = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
PLAIN_BPE = {"dropout": None, "unk_token": None, "fuse_unk": False, "byte_fallback": False}
PLAIN_BPE |= {"continuing_subword_prefix": None, "end_of_word_suffix": None, "ignore_merges": False}


def _bert(file: Json, config: Config) -> Json:
    normalizer = {"type": "BertNormalizer", "clean_text": True}
    normalizer["handle_chinese_chars"] = config.get("tokenize_chinese_chars", True)
    normalizer["strip_accents"] = config.get("strip_accents")
    normalizer["lowercase"] = config.get("do_lower_case", True)
    model = {"unk_token": _content(config["unk_token"]), "continuing_subword_prefix": "##"}
    return {
        "normalizer": normalizer,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": file["model"] | model | {"max_input_chars_per_word": 100},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
    }


def _byte_level(config: Config, use_regex: bool = True) -> Json:
    options = {"add_prefix_space": config.get("add_prefix_space", False), "use_regex": use_regex}
    return {"type": "ByteLevel", "trim_offsets": True} | options


def _gpt2(file: Json, config: Config) -> Json:
    step = _byte_level(config)
    # A model that was trained with more steps keeps them, as SmolLM2 does its split of digits.
    if _steps(file, "pre_tokenizer")[1:] and not step["add_prefix_space"]:
        return {}
    model = file["model"] | PLAIN_BPE
    return {"normalizer": None, "pre_tokenizer": step, "model": model, "decoder": step}


def _qwen2(file: Json, config: Config) -> Json:
    split = {"type": "Split", "pattern": {"Regex": QWEN_WORDS}, "behavior": "Isolated"}
    steps = [split | {"invert": False}, _byte_level(config, use_regex=False)]
    return {
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "model": file["model"] | PLAIN_BPE,
        "decoder": steps[1],
    }


def _metaspace(scheme: str, split: bool) -> Json:
    return {
        "type": "Metaspace",
        "replacement": SPACE_MARK,
        "prepend_scheme": scheme,
        "split": split,
    }


def _llama(file: Json, config: Config) -> Json:
    has_prefix = config.get("add_prefix_space", True)
    decoders: list[Json] = [{"type": "Replace", "pattern": {"String": SPACE_MARK}, "content": " "}]
    decoders += [{"type": "ByteFallback"}, {"type": "Fuse"}]
    if has_prefix:
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    scheme = "always" if config.get("legacy", False) else "first"
    return {
        "normalizer": None,
        "pre_tokenizer": _metaspace(scheme if has_prefix else "never", split=False),
        "model": file["model"] | PLAIN_BPE | {"fuse_unk": True, "byte_fallback": True},
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def _sentencepiece(file: Json, config: Config) -> Json:
    rules = [step for step in _steps(file, "normalizer") if step["type"] == "Precompiled"]
    scheme = "always" if config.is_on("add_prefix_space") else "never"
    steps = [{"type": "WhitespaceSplit"}, _metaspace(scheme, split=True)]
    unknown = vocabulary(file["model"]).get(_content(config["unk_token"]), 0)
    return {
        "normalizer": rules[0] if rules else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "model": file["model"] | {"unk_id": unknown, "byte_fallback": False},
        "decoder": steps[1],
    }


class TokenizerClass(NamedTuple):
    model: str | None = None
    steps: Callable[[Json, Config], Json] = lambda *_: {}
    tokens: str = ""  # The default for each of `ROLES`, or a dash.
    frame: tuple[str, ...] = ()  # The roles of the tokens before and after a text.


CLS_SEP, BOS_EOS = ("cls_token", "sep_token"), ("bos_token", "eos_token")
FAIRSEQ, END = "<s> </s> <unk> </s> <pad> <s> <mask>", "<|endoftext|>"
AS_WRITTEN = TokenizerClass()
BERT = TokenizerClass("WordPiece", _bert, "- - [UNK] [SEP] [PAD] [CLS] [MASK]", CLS_SEP)
CLASSES = {
    "PreTrainedTokenizer": AS_WRITTEN,
    "TokenizersBackend": AS_WRITTEN,
    "BloomTokenizer": AS_WRITTEN,
    "BertTokenizer": BERT,
    "DistilBertTokenizer": BERT,
    "MPNetTokenizer": BERT._replace(tokens=FAIRSEQ.replace("<unk>", "[UNK]")),
    "RobertaTokenizer": TokenizerClass("BPE", _gpt2, FAIRSEQ, CLS_SEP),
    "XLMRobertaTokenizer": TokenizerClass("Unigram", _sentencepiece, FAIRSEQ, BOS_EOS),
    "CamembertTokenizer": TokenizerClass("Unigram", _sentencepiece, FAIRSEQ, BOS_EOS),
    "GPT2Tokenizer": TokenizerClass("BPE", _gpt2, f"{END} {END} {END}"),
    "WhisperTokenizer": TokenizerClass("BPE", _gpt2, f"{END} {END} {END}"),
    "LlamaTokenizer": TokenizerClass("BPE", _llama, "<s> </s> <unk>"),
    "Qwen2Tokenizer": TokenizerClass("BPE", _qwen2, f"- {END} {END} - {END}"),
}
USUAL_CLASSES = {
    "bert": "BertTokenizer",
    "camembert": "CamembertTokenizer",
    "distilbert": "BertTokenizer",
    "gpt2": "GPT2Tokenizer",
    "mpnet": "MPNetTokenizer",
    "qwen2": "Qwen2Tokenizer",
    "qwen3": "Qwen2Tokenizer",
    "roberta": "RobertaTokenizer",
    "whisper": "WhisperTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
}
# These are used whichever class the files name.
FIXED_CLASSES = {"mistral": "TokenizersBackend", "qwen2": "Qwen2Tokenizer"}


def read_settings(source: ModelSource) -> Steps[Config]:
    """tokenizer_config.json, with the two files that its `added_tokens_decoder` has replaced."""
    config = yield from read_config(source, "tokenizer_config.json")
    config.require(fix_mistral_regex=False, fast_tokenizer_files=None)
    config.require(sanitize_control_tokens=False)
    extra = config.get("extra_special_tokens") or config.get("additional_special_tokens", [])
    values: Json = dict.fromkeys(config.nulls) | config.values
    values |= extra if isinstance(extra, dict) else {}
    values["extra_special_tokens"] = [] if isinstance(extra, dict) else extra
    if "added_tokens_decoder" not in config.values:
        named = yield from read_config(source, "special_tokens_map.json")
        more = named.get("extra_special_tokens") or (
            [] if extra else named.get("additional_special_tokens", [])
        )
        values |= {key: x for key, x in named.values.items() if key.endswith("_token")}
        values |= more if isinstance(more, dict) else {}
        values["extra_special_tokens"] += [] if isinstance(more, dict) else more
        values["added_tokens"] = (yield from read_config(source, "added_tokens.json")).values
    return Config(values, config.name)


def configured(file: Json, config: Config, model: Config) -> tuple[Json, Config]:
    """The definition to tokenize by, and the settings with their defaults filled in."""
    kind = _class(file, config, model)
    defaults: Json = {
        role: x for role, x in zip(ROLES, kind.tokens.split(), strict=False) if x != "-"
    }
    if padding := file.get("padding"):
        defaults.setdefault("pad_token", padding["pad_token"])
    if truncation := file.get("truncation"):
        defaults["truncation_side"] = truncation.get("direction", "Right").lower()
    defaults["model_max_length"] = config.get("max_len")
    defaults["model_input_names"] = ["token_type_ids"] * (kind is BERT)
    config = Config(defaults | dict.fromkeys(config.nulls) | config.values, config.name)

    steps = kind.steps(file, config)
    definition: Json = file | steps | {"padding": None, "truncation": None}
    if definition["model"].get("dropout"):
        raise NotImplementedError("tokenizer.json has a BPE dropout, which is not supported")
    added = _added_tokens(file, config, keeps_file=kind is AS_WRITTEN)
    definition["added_tokens"] = list(added.values())
    if kind.frame:
        texts = [_content(config[role]) for role in kind.frame]
        first, last = ([text, added[text]["id"]] for text in texts)
        processor: Json = {"type": "BertProcessing", "cls": first, "sep": last}
        if kind is not BERT:  # These put two separators between the texts of a pair.
            processor["type"] = "RobertaProcessing"
            processor["trim_offsets"] = kind.model == "BPE" and config.is_on("trim_offsets")
            processor["add_prefix_space"] = config.get("add_prefix_space", False)
        definition["post_processor"] = processor
    return definition, config


def special_tokens(config: Config) -> dict[str, str]:
    """By role, such as `eos_token`. A model may have roles of its own."""
    roles = dict.fromkeys([*ROLES, *(key for key in config.values if key.endswith("_token"))])
    found = {role: config.values.get(role) for role in roles}
    return {role: _content(x) for role, x in found.items() if isinstance(x, str | dict)}


def _class_name(config: Config, model: Config) -> str:
    family = model.get("model_type")
    name = config.get("tokenizer_class", model.get("tokenizer_class", USUAL_CLASSES.get(family)))
    return str(FIXED_CLASSES.get(family, name or "TokenizersBackend"))


def _class(file: Json, config: Config, model: Config) -> TokenizerClass:
    name = _class_name(config, model)
    kind = CLASSES.get(name.removesuffix("Fast"))
    if kind is None:
        advice = "; with 'PreTrainedTokenizerFast', tokenizer.json is used as it is"
        raise config.refusal(f"tokenizer_class={name!r}", advice)
    is_byte_level = any(step["type"] == "ByteLevel" for step in _steps(file, "pre_tokenizer"))
    # A class can make nothing of another kind of vocabulary.
    if kind.model != model_kind(file["model"]) or (kind.steps is _llama and is_byte_level):
        return AS_WRITTEN
    return kind


def _added_tokens(file: Json, config: Config, keeps_file: bool) -> dict[str, Json]:
    """By content. As in `tokenizers`, a new one gets the next free id, whatever its file says."""
    named = special_tokens(config)
    special = [*(config.values[role] for role in named), *config["extra_special_tokens"]]
    own = file.get("added_tokens", [])
    if "added_tokens_decoder" in config.values:
        listed = {int(at): token for at, token in config["added_tokens_decoder"].items()}
    else:
        listed = {
            at: {"content": text, "special": text in map(_content, special)}
            for text, at in config["added_tokens"].items()
        } | {token["id"]: token for token in own}
    tokens = {token["content"]: token for token in own if keeps_file}
    for _, token in sorted(listed.items()):
        text = token["content"]
        stays_special = text in named.values() or tokens.get(text, {}).get("special")
        tokens[text] = _flags(token) | ({"special": True} if stays_special else {})
    for token in special:
        flags = token if isinstance(token, dict) else {"content": token}
        tokens.setdefault(flags["content"], flags | {"special": True})

    ids, free = vocabulary(file["model"]), len(file["model"]["vocab"])
    added = {}
    for text, token in tokens.items():
        if text:
            added[text] = {"id": ids.get(text, free), "content": text} | _flags(token)
            free += text not in ids
    return added


def _flags(token: Json) -> Json:
    flags = {x: token.get(x, False) for x in ("single_word", "lstrip", "rstrip", "special")}
    return flags | {"normalized": token.get("normalized", not flags["special"])}


def _steps(file: Json, stage: str) -> list[Json]:
    spec = file.get(stage)
    if spec and spec["type"] == "Sequence":
        return list(spec["normalizers" if stage == "normalizer" else "pretokenizers"])
    return [spec] if spec else []


def _content(token: str | Json) -> str:
    return token if isinstance(token, str) else str(token["content"])


UNFINISHED = "\N{REPLACEMENT CHARACTER}"  # What the first bytes of a character decode to.
LOOSE_SPACE = re.compile(r" (n'?|'[vr]?)?\Z")  # The next token may yet have it cleaned up.
LINE_END = re.compile(r"\r?\n")
SURROGATE = re.compile(r"[\ud800-\udfff]")
FORCED_CLEAN_UP = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"


class InRust:
    def __init__(self, definition: Any, splits_special: bool = False) -> None:
        import tokenizers

        self._inner = tokenizers.Tokenizer.from_str(json.dumps(definition))
        self._inner.encode_special_tokens = splits_special

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        return list(self._inner.encode(text, add_special_tokens=add_special_tokens).ids)

    def locate(self, text: str) -> list[Token]:
        found = self._inner.encode(text, add_special_tokens=False)
        rows = zip(found.ids, found.offsets, found.word_ids, strict=True)
        return [Token(at, start, end, word) for at, (start, end), word in rows]

    def decode(self, ids: Sequence[int], keeps_special: bool = False) -> str:
        return str(self._inner.decode(list(ids), skip_special_tokens=not keeps_special))

    def joined(self, tokens: list[str]) -> str:
        decoder = self._inner.decoder
        return str(decoder.decode(tokens)) if decoder else " ".join(tokens)

    def token(self, at: int) -> str | None:
        found: str | None = self._inner.id_to_token(at)
        return found

    def id_of(self, token: str) -> int | None:
        found: int | None = self._inner.token_to_id(token)
        return found


class Tokenizer:
    """`config` is the model's tokenizer_config.json."""

    def __init__(self, definition: Any, config: Config) -> None:
        self.config = config
        self.cleans_up = config.get("clean_up_tokenization_spaces", False) and (
            model_kind(definition["model"]) != "BPE" or config.get(FORCED_CLEAN_UP, False)
        )
        engine = Pipeline if IN_PYODIDE else InRust
        self._engine = engine(definition, config.get("split_special_tokens", False))
        self.token, self.id_of = self._engine.token, self._engine.id_of
        self.joined = self._engine.joined  # The text that some tokens spell.
        self.marks_subwords = bool(definition["model"].get("continuing_subword_prefix"))
        self._post_processor = definition.get("post_processor")

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """The ids of a text, neither truncated nor padded."""
        return self._engine.encode(_checked(text), add_special_tokens)

    def locate(self, text: str) -> list[Token]:
        """The tokens of a text, with no special ones added, and where in the text each is."""
        return self._engine.locate(_checked(text))

    def frame(self, *texts: Sequence[int]) -> Framed:
        """The ids of a text or of a pair, with the special tokens."""
        result = framed(template(self._post_processor, len(texts) == 2), texts)
        if "token_type_ids" in self.config.get("model_input_names", []):
            return result
        return result._replace(types=[0] * len(result.ids))

    def fit(self, texts: Sequence[T], limit: int, strategy: str = "longest_first") -> list[T]:
        """The tokens of a text or of a pair, cut so that with the special ones they are `limit`."""
        room = limit - len(self.frame(*[()] * len(texts)).ids)
        if room < len(texts):
            raise ValueError(f"a length of {limit} tokens leaves no room for the text")
        kept = zip(texts, fitted([*map(len, texts)], room, strategy), strict=True)
        is_left = self.config.get("truncation_side") == "left"
        return [cast("T", x[len(x) - count :] if is_left else x[:count]) for x, count in kept]

    def special_id(self, role: str) -> int | None:
        """The id of such a token as the `mask_token`, if there is one."""
        token = special_tokens(self.config).get(role)
        return None if token is None else self.id_of(token)

    def text(self, ids: Sequence[int], keeps_special: bool = False) -> str:
        """A finished text, as `transformers` decodes it."""
        text = self._engine.decode(ids, keeps_special)
        return cleaned_up(text) if self.cleans_up else text

    def decode(self, ids: Sequence[int]) -> str:
        """The text of some ids, without the special tokens."""
        return self._engine.decode(ids)

    def truncated(self, text: str, limit: int) -> list[int]:
        """At most `limit` ids, with the special tokens still at both ends."""
        ids = self.encode(text)
        if len(ids) <= limit:
            return ids
        whole, bare = self.encode("a"), self.encode("a", False)
        before = whole.index(bare[0])
        after = len(whole) - before - len(bare)
        if self.config.get("truncation_side") == "left":
            return ids[:before] + ids[len(ids) - limit + before :]
        return ids[: limit - after] + ids[len(ids) - after :]


def _checked(text: str) -> str:
    if half := SURROGATE.search(text):
        raise ValueError(f"cannot tokenize the lone surrogate {half[0]!a} at {half.start()}")
    return text


def _from_vocabulary(source: ModelSource, settings: Config, model: Config) -> Steps[Json | None]:
    """What tokenizer.json would hold, for an older model. Its class gives all the other steps."""
    kind = CLASSES.get(_class_name(settings, model).removesuffix("Fast"), AS_WRITTEN)
    if kind.model == "WordPiece" and (text := (yield from read_text(source, "vocab.txt"))):
        lines = [x.rstrip(" \t\r") for x in text.removesuffix("\n").split("\n")]
        return {"model": {"type": "WordPiece", "vocab": {x: at for at, x in enumerate(lines)}}}
    if kind.steps in (_gpt2, _qwen2) and (text := (yield from read_text(source, "merges.txt"))):
        merges = [x.split(" ") for x in LINE_END.split(text) if x and not x.startswith("#version")]
        if vocab := (yield from read_json(source, "vocab.json", None)):
            return {"model": {"type": "BPE", "vocab": vocab, "merges": merges}}
    return None


def load_tokenizer(
    source: ModelSource, model: Config, lower_case: bool = False
) -> Steps[Tokenizer]:
    """`model` is the config.json beside it."""
    file = yield from read_json(source, "tokenizer.json", None)
    settings = yield from read_settings(source)
    if file is None and (file := (yield from _from_vocabulary(source, settings, model))) is None:
        raise FileNotFoundError(
            f"{source.lacks('no tokenizer.json')}; transformers writes one with "
            "AutoTokenizer.from_pretrained(model).save_pretrained(folder)"
        )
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
