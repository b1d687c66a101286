"""A JSON Schema's patterns are JavaScript's. This puts the forms that Python lacks into Python's own."""

import functools
import re
import sys
import unicodedata
from itertools import groupby

_PIECE = re.compile(
    r"(?s)\\(?P<sign>[pP])\{(?P<name>[^}]*)\}|\\u\{(?P<code>[0-9a-fA-F]+)\}|\\k<(?P<group>\w+)>|\\.|\(\?<(?=\w)|."
)
_LONG_NAMES = {
    "Letter": "L",
    "Alphabetic": "L",
    "Uppercase_Letter": "Lu",
    "Uppercase": "Lu",
    "Lowercase_Letter": "Ll",
    "Lowercase": "Ll",
    "Mark": "M",
    "Number": "N",
    "Decimal_Number": "Nd",
    "Punctuation": "P",
    "Symbol": "S",
    "Separator": "Z",
    "White_Space": "Z",
    "Control": "Cc",
}


@functools.cache
def _members(name: str, wanted: bool) -> str:
    """The characters that have a Unicode property, or lack it, as the inside of a character class."""
    kind, _, value = name.rpartition("=")
    is_script = kind in ("Script", "sc", "Script_Extensions", "scx")
    # Python has no table of scripts, but a letter's name begins with its script's.
    prefix = {"Han": "CJK "}.get(value, value.upper() + " ") if is_script else _LONG_NAMES.get(value, value)

    def has_it(code: int) -> bool:
        return (unicodedata.name(chr(code), "") if is_script else unicodedata.category(chr(code))).startswith(prefix)

    runs = [(has, list(codes)) for has, codes in groupby(range(sys.maxunicode + 1), has_it)]
    if len(runs) == 1:
        raise re.error(f"the Unicode property {name} is not known here")
    return "".join(f"\\U{codes[0]:08x}-\\U{codes[-1]:08x}" for has, codes in runs if has == wanted)


@functools.lru_cache(maxsize=256)
def compiled(pattern: str) -> re.Pattern[str]:
    pieces = []
    in_class = False
    for piece in _PIECE.finditer(pattern):
        if piece["sign"]:
            members = _members(piece["name"], piece["sign"] == "p")
            pieces.append(members if in_class else f"[{members}]")
        elif piece["code"]:
            pieces.append(f"\\U{piece['code']:0>8}")
        elif piece["group"]:
            pieces.append(f"(?P={piece['group']})")
        else:
            pieces.append("(?P<" if piece[0] == "(?<" and not in_class else piece[0])
            in_class = piece[0] == "[" or (in_class and piece[0] != "]")
    return re.compile("".join(pieces))
