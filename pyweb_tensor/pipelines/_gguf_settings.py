"""A GGUF file's metadata, as the settings of its model and of its tokenizer."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor.pipelines._tokenizer.tokenizer import QWEN_WORDS, SPACE_MARK

Json = dict[str, Any]
Frame = tuple[int | None, int | None]  # The tokens before and after a text.

ARCHITECTURES = ("llama", "qwen2", "qwen3", "gpt2", "bert")  # Mistral's files say "llama".
POOLINGS = {0: "mean", 1: "mean", 2: "cls"}  # 0 leaves it open.
MODULES = {"Transformer": "", "Pooling": "pooling", "Normalize": "normalize"}
REQUIRED: Any = object()


class Metadata:
    """Values of the type that is asked for."""

    def __init__(self, values: Mapping[str, Any], name: str) -> None:
        self._values, self.name = values, name

    def get(self, key: str, kind: type, default: Any = REQUIRED) -> Any:
        if key not in self._values:
            if default is REQUIRED:
                raise self.damaged(f"it has no {key}")
            return default
        value = self._values[key]
        if type(value) is not kind and (kind, type(value)) != (float, int):
            raise self.damaged(f"its {key} is {value!r:.40}, which is no {kind.__name__}")
        return value

    def positive(self, key: str, kind: type = int, default: Any = REQUIRED) -> Any:
        if not 0 < (value := self.get(key, kind, default)) < 2**31:
            raise self.damaged(f"its {key} cannot be {value}")
        return value

    def items(self, key: str, kind: type, count: int | None = None) -> list[Any]:
        values: list[Any] = self.get(key, list)
        if (values and type(values[0]) is not kind) or count not in (None, len(values)):
            raise self.damaged(f"its {key} is not a list of {count or 'some'} {kind.__name__}")
        return values

    def choice(self, key: str, known: Collection[Any], *default: Any, advice: str = "") -> Any:
        if (value := self.get(key, type(next(iter(known))), *default)) not in known:
            raise NotImplementedError(
                f"cannot load {self.name}: its {key} is {value!r:.40}, which is not supported; "
                f"the choices are {', '.join(map(repr, known))}{advice}"
            )
        return value

    def damaged(self, problem: str) -> FormatError:
        return FormatError(f"cannot load {self.name}: {problem}")


def model_config(metadata: Metadata, shapes: Mapping[str, Shape]) -> Json:
    """config.json. `shapes` are those of the tensors."""
    metadata.choice("split.count", (0, 1), 1, advice="; join the parts with llama-gguf-split")
    metadata.choice("general.type", ("model",), "model")
    kind = metadata.choice("general.architecture", ARCHITECTURES)
    metadata.choice(f"{kind}.expert_count", (0,), 0)
    width, heads, layers, inner, length = (
        metadata.positive(f"{kind}.{key}")
        for key in (
            *("embedding_length", "attention.head_count", "block_count"),
            *("feed_forward_length", "context_length"),
        )
    )
    for name in "token_embd.weight", f"blk.{layers - 1}.attn_output.weight":
        if len(shapes.get(name, ())) != 2:
            raise metadata.damaged(f"it has no matrix {name}, which its metadata calls for")
    config = {
        "model_type": kind,
        "vocab_size": shapes["token_embd.weight"][0],
        "hidden_size": width,
        "num_attention_heads": heads,
        "num_hidden_layers": layers,
        "max_position_embeddings": length,
        "tie_word_embeddings": "output.weight" not in shapes,
    }
    if kind == "bert":
        metadata.choice("bert.attention.causal", (False,), False)
        eps = metadata.positive("bert.attention.layer_norm_epsilon", float)
        types = shapes.get("token_types.weight", (2,))[0]
        return config | {
            "intermediate_size": inner,
            "layer_norm_eps": eps,
            "type_vocab_size": types,
        }
    if kind == "gpt2":
        eps = metadata.positive("gpt2.attention.layer_norm_epsilon", float)
        return config | {"n_inner": inner, "layer_norm_epsilon": eps}
    head_dim = metadata.positive(f"{kind}.attention.key_length", int, width // heads)
    if head_dim % 2 or shapes[name][1] != heads * head_dim:
        raise metadata.damaged(f"{name} is {shapes[name]}, and not for {heads} heads of {head_dim}")
    metadata.choice(f"{kind}.rope.dimension_count", (head_dim,), head_dim)
    metadata.choice(f"{kind}.attention.value_length", (head_dim,), head_dim)
    scaling = metadata.choice(f"{kind}.rope.scaling.type", ("none", "linear"), "linear")
    old_factor = metadata.get(f"{kind}.rope.scale_linear", float, 0)
    factor = metadata.get(f"{kind}.rope.scaling.factor", float, old_factor)
    return config | {
        "intermediate_size": inner,
        "head_dim": head_dim,
        "num_key_value_heads": metadata.positive(f"{kind}.attention.head_count_kv", int, heads),
        "rms_norm_eps": metadata.positive(f"{kind}.attention.layer_norm_rms_epsilon", float),
        "rope_theta": metadata.positive(f"{kind}.rope.freq_base", float, 10000.0),
        "rope_scaling": {"rope_type": "linear", "factor": (scaling == "linear" and factor) or 1},
        "attention_bias": "blk.0.attn_output.bias" in shapes,
        "mlp_bias": "blk.0.ffn_down.bias" in shapes,
    }


# The tokenizer. A file names its rule for splitting words, and does not spell it out.

KEY = "tokenizer.ggml."
NORMAL, UNKNOWN, CONTROL, USER_DEFINED = 1, 2, 3, 4
ROLES = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}
# llama.cpp also stops at these, since many files name only one of their model's ends.
ENDS = ("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|end|>", "<|endoftext|>")
OWN_TOKENIZER = "; pass the original model as tokenizer="


def _bytes(use_regex: bool) -> Json:
    flags = {"add_prefix_space": False, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel"} | flags


def _split_by(pattern: str) -> list[Json]:
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
    return [split | {"invert": False}, _bytes(False)]


LLAMA_3 = ("llama-bpe", "llama3", "llama-v3")
SPLITS = {
    "gpt-2": [_bytes(True)],
    "smollm": [{"type": "Digits", "individual_digits": True}, _bytes(True)],
    **dict.fromkeys(("qwen2", "deepseek-r1-qwen"), _split_by(QWEN_WORDS)),
    **dict.fromkeys(LLAMA_3, _split_by(QWEN_WORDS.replace(r"|\p{N}|", r"|\p{N}{1,3}|"))),
}


def _byte_level(metadata: Metadata, vocab: dict[str, int]) -> tuple[Json, Frame]:
    rule = metadata.choice(KEY + "pre", SPLITS, "default", advice=OWN_TOKENIZER)
    model = {"merges": metadata.items(KEY + "merges", str), "ignore_merges": rule in LLAMA_3}
    steps = {"type": "Sequence", "pretokenizers": SPLITS[rule]}
    return {"pre_tokenizer": steps, "model": model, "decoder": _bytes(True)}, _frame(
        metadata, rule in LLAMA_3
    )


def _sentencepiece(metadata: Metadata, vocab: dict[str, int]) -> tuple[Json, Frame]:
    """Of the neighbours that make a token, those of the one with the best score are joined."""
    scores = metadata.items(KEY + "scores", float, len(_tokens(metadata)))
    merges = [
        [token[:cut], token[cut:]]
        for token in sorted(vocab, key=lambda token: -scores[vocab[token]])
        for cut in range(1, len(token))
        if token[:cut] in vocab and token[cut:] in vocab
    ]
    unknown = _token(metadata, "unknown") or "<unk>"
    model = {"merges": merges, "byte_fallback": True, "fuse_unk": True, "unk_token": unknown}
    normalizers: list[Json] = [
        {"type": "Replace", "pattern": {"String": " "}, "content": SPACE_MARK}
    ]
    decoders: list[Json] = [{"type": "Replace", "pattern": {"String": SPACE_MARK}, "content": " "}]
    decoders += [{"type": "ByteFallback"}, {"type": "Fuse"}]
    if metadata.get(KEY + "add_space_prefix", bool, True):
        normalizers.append({"type": "Prepend", "prepend": SPACE_MARK})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "model": model,
        "decoder": {"type": "Sequence", "decoders": decoders},
    }, _frame(metadata, True)


def _wordpiece(metadata: Metadata, vocab: dict[str, int]) -> tuple[Json, Frame]:
    """The file marks the pieces that start a word, where BERT marks the others."""
    types = metadata.items(KEY + "token_type", int, len(_tokens(metadata)))
    pieces = {
        x[1:] if x.startswith(SPACE_MARK) else "##" * (types[at] == NORMAL) + x: at
        for x, at in vocab.items()
    }
    model = {
        "type": "WordPiece",
        "vocab": pieces,
        "unk_token": _token(metadata, "unknown") or "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    flags = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None}
    flags["lowercase"] = True  # No file says, and llama.cpp always does.
    return {
        "normalizer": {"type": "BertNormalizer"} | flags,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": model,
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
    }, (_id(metadata, "bos", "cls"), _id(metadata, "seperator"))  # The format's own spelling.


def _frame(metadata: Metadata, adds_start: bool) -> Frame:
    """`adds_start` holds unless the file says otherwise."""
    found = []
    for role, default in ("bos", adds_start), ("eos", False):
        is_added = metadata.get(f"{KEY}add_{role}_token", bool, default)
        found.append(_id(metadata, role) if is_added else None)
        if is_added and found[-1] is None:
            raise metadata.damaged(f"it has no {KEY}{role}_token_id")
    return found[0], found[1]


VOCABULARIES = {"gpt2": _byte_level, "llama": _sentencepiece, "bert": _wordpiece}


def _tokens(metadata: Metadata) -> list[str]:
    return metadata.items(KEY + "tokens", str)


def _id(metadata: Metadata, role: str, *old_names: str) -> int | None:
    key = f"{KEY}{role}_token_id"
    found: int | None = metadata.get(key, int, None)
    if found in (None, -1, 2**32 - 1):
        return _id(metadata, *old_names) if old_names else None
    if found not in range(count := len(_tokens(metadata))):
        raise metadata.damaged(f"its {key} is {found}, but it has {count} tokens")
    return found


def _token(metadata: Metadata, role: str) -> str | None:
    return None if (at := _id(metadata, role)) is None else _tokens(metadata)[at]


def _definition(metadata: Metadata) -> Json:
    kind = metadata.choice(KEY + "model", VOCABULARIES, advice=OWN_TOKENIZER)
    tokens = _tokens(metadata)
    types = metadata.items(KEY + "token_type", int, len(tokens))
    vocab = {token: at for at, token in enumerate(tokens)}
    steps, ends = VOCABULARIES[kind](metadata, vocab)
    steps["model"] = {"type": "BPE", "vocab": vocab} | steps["model"]
    steps["added_tokens"] = [
        {"id": at, "content": tokens[at], "special": kind != USER_DEFINED, "normalized": False}
        for at, kind in enumerate(types)
        if kind in (UNKNOWN, CONTROL, USER_DEFINED)
    ]
    single: list[Json] = [{"Sequence": {"id": "A", "type_id": 0}}]
    special = {}
    for role, place, at in zip(("start", "end"), (0, 2), ends, strict=True):
        if at is not None:
            single.insert(place, {"SpecialToken": {"id": role, "type_id": 0}})
            special[role] = {"id": role, "ids": [at], "tokens": [tokens[at]]}
    frame = {"single": single, "pair": single, "special_tokens": special}
    return steps | {"version": "1.0", "post_processor": {"type": "TemplateProcessing"} | frame}


def _settings(metadata: Metadata) -> Json:
    return {f"{role}_token": _token(metadata, name) for role, name in ROLES.items()} | {
        "tokenizer_class": "TokenizersBackend",
        "chat_template": metadata.get("tokenizer.chat_template", str, None),
    }


def _generation(metadata: Metadata) -> Json:
    tokens = metadata.get(KEY + "tokens", list, [])
    ends = [_id(metadata, role) for role in ("eos", "eot", "eom")]
    ends += [tokens.index(text) for text in ENDS if text in tokens]
    return {"bos_token_id": _id(metadata, "bos"), "eos_token_id": sorted({*ends} - {None}, key=str)}


def _modules(metadata: Metadata) -> list[Json]:
    """As llama.cpp does, an encoder gives vectors of length one."""
    return [{"type": kind, "path": path} for kind, path in MODULES.items()]


def _pooling(metadata: Metadata) -> Json:
    return {"pooling_mode": POOLINGS[metadata.choice("bert.pooling_type", POOLINGS, 1)]}


# The files beside config.json.
FILES: dict[str, Callable[[Metadata], Any]] = {
    "tokenizer.json": _definition,
    "tokenizer_config.json": _settings,
    "generation_config.json": _generation,
    "modules.json": _modules,
    "pooling/config.json": _pooling,
}
