"""Unicode's properties, as `tokenizers` has them.

Its regular expressions know today's Unicode, but its normal forms and accents are those of version
9, and BERT's categories those of version 8. A later character has no properties there.
"""

import re
import unicodedata
from functools import cache


def ranges(listed: str) -> str:
    """From code points such as `"9-D 20"` to the inside of a character class."""
    return re.sub("([0-9A-F]+) ?", lambda found: f"\\U{found[1]:0>8}", listed)


SPACE = ranges("9-D 20 85 A0 1680 2000-200A 2028-2029 202F 205F 3000")
# Marks, punctuation, format characters and those that decompose, by when Unicode added them.
AFTER_9 = ranges(
    "61D 7FD 890-8D3 9FD-9FE A76 AFA-AFF B55 C04-C3C C77 C84 CF3-D00 D3B-D3C D81 EBA ECE 1715 "
    "180F 1ABF-1ACE 1B4E-1B4F 1B7D-1B7F 1CF7 1DF6-1DFA 2E45-2E5D 32FF A7F2-A7F4 A82C A8FF AB69 "
    "105C9-107BA 10D24-10F89 11070-11074 110C2-110CD 11145-11146 111CE-111CF 11241 1133B "
    "11383-113E2 1145A 1145E 116B9 1182C-11BE1 11D31-11FFF 12FF1-1612F 16D68-16F4F 16F7F-16F87 "
    "16FE2-16FF1 1CCD6-1CF46 1E030-1E5FF 1F16C 1FBF0-1FBF9"
)
IN_9 = ranges(
    "8D4-8E2 1DFB 2E43-2E44 A8C5 1123E 11435-1144F 1145B-1145D 11660-1166C 11C2F-11CB6 "
    "1E000-1E02A 1E944-1E95F 1F23B"
)
UNKNOWN = {8: re.compile(f"[{AFTER_9}{IN_9}]"), 9: re.compile(f"[{AFTER_9}]")}
KNOWN_TO_9 = re.compile(f"[^{AFTER_9}]+")
# The categories that have changed since, as they were.
IN_VERSION_9 = {0x166D: "Po", 0x1734: "Mn", 0x1CF2: "Mc", 0x1CF3: "Mc", 0xA9BD: "Mc"}
IN_VERSION_9 |= {0x111C9: "Po", 0x1171E: "Mn"}
FORMERLY = {8: IN_VERSION_9 | {0x1885: "Lo", 0x1886: "Lo"}, 9: IN_VERSION_9}


@cache
def old_category(character: str, version: int) -> str:
    if UNKNOWN[version].match(character):
        return "Cn"
    return FORMERLY[version].get(ord(character)) or unicodedata.category(character)


def normal_form(form: str, text: str) -> str:
    return KNOWN_TO_9.sub(lambda run: unicodedata.normalize(form, run[0]), text)  # type: ignore[arg-type]


def is_space(character: str) -> bool:
    return character.isspace() and character not in "\x1c\x1d\x1e\x1f"


def stripped(text: str, left: bool, right: bool) -> str:
    start, end = 0, len(text)
    while left and start < end and is_space(text[start]):
        start += 1
    while right and start < end and is_space(text[end - 1]):
        end -= 1
    return text[start:end]
