"""An encoder's input: one text or two, among the special tokens that the post-processor adds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pyweb_tensor.pipelines._tokenizer import unsupported

Piece = tuple[list[int] | int, int]  # Some ids or the number of a text, and their token type.


class Framed(NamedTuple):
    ids: list[int]
    types: list[int]
    starts: list[int]  # Where each text begins among the ids.


def template(spec: Any, is_pair: bool = False) -> list[Piece]:
    match spec and spec["type"]:
        case None | "ByteLevel":
            return [(0, 0), (1, 1)] if is_pair else [(0, 0)]
        case "BertProcessing" | "RobertaProcessing" as kind:
            first, last = [spec["cls"][1]], [spec["sep"][1]]
            second: list[Piece] = [(1, 1), (last, 1)]
            if kind == "RobertaProcessing":
                second = [(last, 0), (1, 0), (last, 0)]
            return [(first, 0), (0, 0), (last, 0), *second * is_pair]
        case "TemplateProcessing":
            return [_piece(spec, each) for each in spec["pair" if is_pair else "single"]]
        case "Sequence":
            steps = [each for each in spec["processors"] if each["type"] != "ByteLevel"]
            if not (is_pair and steps[1:]):
                pieces = template(steps[0] if steps else None, is_pair)
                for outer in map(template, steps[1:]):
                    pieces = [x for each in outer for x in (pieces if each[0] == 0 else [each])]
                return pieces
    raise unsupported(f"this post-processor of the type {spec['type']}")


def _piece(spec: Any, piece: Any) -> Piece:
    [(kind, entry)] = piece.items()
    name = entry["id"]
    ids = "AB".index(name) if kind == "Sequence" else spec["special_tokens"][name]["ids"]
    return ids, entry["type_id"]


def framed(pieces: list[Piece], texts: Sequence[Sequence[int]]) -> Framed:
    result = Framed([], [], [0] * len(texts))
    for content, token_type in pieces:
        if isinstance(content, int):
            result.starts[content] = len(result.ids)
        ids = texts[content] if isinstance(content, int) else content
        result.ids.extend(ids)
        result.types.extend([token_type] * len(ids))
    return result


def trimmers(spec: Any) -> list[Any]:
    """The post-processors that take spaces off the tokens' offsets."""
    steps = spec.get("processors", [spec]) if spec else []
    return [step for step in steps if step.get("trim_offsets")]


def fitted(lengths: Sequence[int], room: int, strategy: str) -> list[int]:
    """How many tokens each text keeps, by one of `transformers`' strategies of truncation."""
    kept, excess = list(lengths), sum(lengths) - room
    if excess <= 0:
        return kept
    if strategy == "longest_first" and len(kept) == 2:
        longer = int(kept[1] >= kept[0])
        kept[1 - longer] = min(kept[1 - longer], room // 2)
        kept[longer] = room - kept[1 - longer]
        return kept
    at = int(strategy == "only_second")
    if at >= len(kept) or kept[at] <= excess:
        raise ValueError(f"truncation={strategy!r} cannot fit texts of {kept} tokens into {room}")
    kept[at] -= excess
    return kept


def windows(length: int, size: int, overlap: int) -> list[slice]:
    """Runs of at most `size` tokens that cover a text, each sharing `overlap` with the last."""
    if length <= size:
        return [slice(0, length)]
    if not 0 <= overlap < size:
        raise ValueError(
            f"the stride has to be from 0 to {size - 1}, less than the {size} tokens of the text "
            f"that the model takes at once, got {overlap}"
        )
    return [slice(at, at + size) for at in range(0, length - overlap, size - overlap)]
