"""Seeded texts in many scripts and normal forms, and tokenizers of each kind to try on them."""

# ruff: noqa: RUF001 (look-alike letters are the point)

import json
import random
import unicodedata
from functools import cache
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, trainers

PHRASES = [
    *("Add ½ cup", "x² + ①", "ΟΔΥΣΣΕΥΣ ΣΟΦΟΣ.", "\U00029e3d中文，测试。\U0002b820"),
    *("한국어 문장입니다", "İstanbul ıI ẞß ǅ ﬁn ſ", "é" * 101),
    *("Tiếng Việt rất đẹp", "がぎぐ パピプ", "ｶﾞｷﾞ ﾊﾟﾝ ｱ", "Ｆｕｌｌ～ｗｉｄｔｈ"),
    *("Привет, ёжик Й", "مَرْحَبًا ٣٤ \u0600١", "שָׁלוֹם", "क़िला क्षत्रिय ड़", "น้ำ ภาษาไทย ຳ", "မြန်မာ"),
    *("👩‍👩‍👧 👍🏽 🇫🇷 ™️ 1️⃣", "I'LL don't we've it'ſ", "a  12\n   3456\r\n\tb", "do not , n't ' s !"),
    *("aaaaaaa .......", "wwwww 0000000 -----", "\x00\x1c\x85\xa0\u200b\ufeff\ufffd▁", "㋿ ᠎ ⹃ ࣔ"),
    *("<s>", " </s> ", "<mask>", "[MASK]", "<|im_end|>", "<unk>", "Word", "words_", "<0x41>"),
]  # fmt: skip
FORMS = ("NFC", "NFD", "NFKC", "NFKD")
BLOCKS = [(0, 0x80), (0x80, 0x600), (0x300, 0x370), (0x600, 0x3400), (0xA000, 0xD800)]
BLOCKS += [(0xF900, 0x10000), (0x10000, 0x12000), (0x1D000, 0x1FC00), (0x20000, 0x30000)]
HUB = {
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "MiniLM": "sentence-transformers/all-MiniLM-L6-v2",
    "XLM-R": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
ADDED = [
    *(AddedToken(text, special=True) for text in ("<s>", "</s>", "<unk>")),
    AddedToken("<mask>", special=True, lstrip=True),
    AddedToken("[MASK]", normalized=False, rstrip=True),
    AddedToken("Word", single_word=True),
    AddedToken("Việt"),
]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def step(kind, **options):
    return {"type": kind, **options}


def split(pattern, behavior="Isolated", invert=False):
    return step("Split", pattern={"Regex": pattern}, behavior=behavior, invert=invert)


def replace(text, content):
    return step("Replace", pattern={"String": text}, content=content)


def metaspace(scheme, split=True):
    return step("Metaspace", replacement="▁", prepend_scheme=scheme, split=split)


def byte_level(prefix=False, regex=True):
    return step("ByteLevel", add_prefix_space=prefix, trim_offsets=True, use_regex=regex)


FALLBACK = [replace("▁", " "), step("ByteFallback"), step("Fuse")]
FALLBACK.append(step("Strip", content=" ", start=1, stop=0))
PIECES = [step("WordPiece", prefix="##", cleanup=True)]
# The model, then the normalizers, the pre-tokenizers and the decoders.
KINDS = {
    "llama2": ("fallback", [step("Prepend", prepend="▁"), replace(" ", "▁")], [], FALLBACK),
    "mistral": ("fallback", [], [metaspace("first", split=False)], FALLBACK),
    "llama3": (
        "bytes",
        [step("NFC")],
        [split(LLAMA3_WORDS), byte_level(regex=False)],
        [byte_level()],
    ),
    "roberta": ("bytes", [], [byte_level(prefix=True)], [byte_level()]),
    "falcon": (
        "bytes",
        [step("NFKC"), step("Nmt")],
        [
            step("Punctuation", behavior="Contiguous"),
            byte_level(),
            step("Digits", individual_digits=False),
        ],
        [byte_level()],
    ),
    "unigram": (
        "unigram",
        [
            step("NFKD"),
            step("StripAccents"),
            step("Lowercase"),
            step("Strip", strip_left=True, strip_right=True),
        ],
        [metaspace("always")],
        [metaspace("always")],
    ),
    "pieces": ("pieces", [step("NFD")], [step("Whitespace")], PIECES),
    "splits": (
        "suffixed",
        [step("Replace", pattern={"Regex": r" {2,}|\s+$|^\d"}, content="\\")],
        [
            split(r"[\p{Lu}[.,]\x{4e2d}]", "MergedWithNext"),
            split(r"\W", "MergedWithPrevious"),
            split(r"\P{M}+", "Removed", invert=True),
            step("CharDelimiterSplit", delimiter="a"),
        ],
        [step("BPEDecoder", suffix="</w>")],
    ),
    "words": ("words", [], [step("WhitespaceSplit")], []),
}


def texts(count, seed=0):
    """Each phrase in each form, then mixtures with random characters that this Python knows."""
    rng = random.Random(seed)

    def part():
        if rng.random() < 0.4:
            return rng.choice(PHRASES)
        drawn = (chr(rng.randrange(*rng.choice(BLOCKS))) for _ in range(rng.randrange(8)))
        return "".join(x for x in drawn if unicodedata.category(x) != "Cn")

    mixed = [rng.choice(["", " "]).join(part() for _ in range(4)) for _ in range(count)]
    mixed = [
        unicodedata.normalize(rng.choice(FORMS), x) if at % 2 else x for at, x in enumerate(mixed)
    ]
    forms = [unicodedata.normalize(form, phrase) for phrase in PHRASES for form in FORMS]
    return list(dict.fromkeys(["", " ", *PHRASES, *forms, *mixed]))


def _sequence(key, steps):
    return step("Sequence", **{key: steps}) if steps[1:] else steps[0] if steps else None


@cache
def definition(name):
    """The text of a tokenizer.json: from the Hub, or trained here on the phrases."""
    if name in HUB:
        file = json.loads(Path(hf_hub_download(HUB[name], "tokenizer.json")).read_bytes())
        return json.dumps(file | {"padding": None, "truncation": None})
    kind, normalizers, splitters, decoders = KINDS[name]
    common = {"vocab_size": 900, "special_tokens": ["<s>", "<pad>", "</s>", "<unk>"]}
    common["show_progress"] = False
    suffix = {"end_of_word_suffix": "</w>"}
    model, trainer = {
        "bytes": lambda: (
            models.BPE(ignore_merges=True),
            trainers.BpeTrainer(**common, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()),
        ),
        "fallback": lambda: (
            models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True),
            trainers.BpeTrainer(**common | {"vocab_size": 400}),
        ),
        "suffixed": lambda: (
            models.BPE(unk_token="<unk>", **suffix),
            trainers.BpeTrainer(**common, **suffix),
        ),
        "unigram": lambda: (models.Unigram(), trainers.UnigramTrainer(**common, unk_token="<unk>")),
        "pieces": lambda: (
            models.WordPiece(unk_token="<unk>"),
            trainers.WordPieceTrainer(**common),
        ),
        "words": lambda: (models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer(**common)),
    }[kind]()
    file = json.loads(Tokenizer(model).to_str())
    file["normalizer"] = _sequence("normalizers", normalizers)
    file["pre_tokenizer"] = _sequence("pretokenizers", splitters)
    file["decoder"] = _sequence("decoders", decoders)
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.train_from_iterator(PHRASES[:-9] * 2, trainer)
    file = json.loads(tokenizer.to_str())
    if kind == "fallback":
        vocab = file["model"]["vocab"]
        vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
    frame = step("RobertaProcessing", cls=["<s>", 0], sep=["</s>", 2])
    frame |= {"trim_offsets": True, "add_prefix_space": False}
    file["post_processor"] = _sequence(
        "processors", [byte_level(), frame] if kind == "bytes" else [frame]
    )
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.add_tokens(ADDED)
    return tokenizer.to_str()


def sweep(name, count, seed=0):
    """What `tokenizers` gives: `(text, ids)` to encode, and `(ids, text)` to decode."""
    tokenizer, rng = Tokenizer.from_str(definition(name)), random.Random(seed)
    encoded = [[text, tokenizer.encode(text).ids] for text in texts(count, seed)]
    runs = [ids for _, ids in encoded] + [ids[rng.randrange(4) :: 2] for _, ids in encoded]
    runs.append([5, tokenizer.get_vocab_size() + 1, 6])
    return encoded, [[ids, tokenizer.decode(ids)] for ids in runs]
