"""The words of an ABC tune: the escapes in its text, and the syllables of its lyrics."""

import html
import re
import unicodedata
from collections.abc import Iterable

from gemdb.music.score import tidy

_ACCENTS = {
    "`": "\u0300",
    "'": "\u0301",
    "^": "\u0302",
    "~": "\u0303",
    "=": "\u0304",
    "u": "\u0306",
    ".": "\u0307",
    '"': "\u0308",
    "H": "\u030b",
    "v": "\u030c",
    "c": "\u0327",
    ",": "\u0327",
    ";": "\u0328",
}
_LETTERS = {
    "ss": "ß",
    "aa": "å",
    "AA": "Å",
    "ae": "æ",
    "AE": "Æ",
    "oe": "œ",
    "OE": "Œ",
    "/o": "ø",
    "/O": "Ø",
    "/l": "ł",
    "/L": "Ł",
    "/d": "đ",
    "/D": "Đ",
    "dh": "ð",
    "DH": "Ð",
    "th": "þ",
    "TH": "Þ",
    "o": "ø",
    "O": "Ø",
    "%": "%",
    "&": "&",
    '"': '"',
    "\\": "\\",
}
# TeX's braces may stand around an escape, or around its letter.
_ESCAPE = re.compile(
    rf"""(?x)(?P<brace>\{{)?\\(?:
        u(?P<hex>[\da-fA-F]{{4}}) | U(?P<long_hex>000[\da-fA-F]{{5}}) | (?P<octal>[23][0-7]{{2}})
      | (?P<accent>[{re.escape("".join(_ACCENTS))}])
        (?:\{{(?P<braced>[A-Za-z])\}}|(?P<base>[A-Za-z]))
      | (?P<letter>{"|".join(map(re.escape, _LETTERS))})
    )(?(brace)\}})"""
)
_ENTITY = re.compile(r"&#?\w{2,8};")
# A hyphen joins two syllables, whatever holds, skipped notes and bars stand beside it.
_BETWEEN_SYLLABLES = re.compile(r"(?:[\s_*|]|(?<!\\)-)+")


def without_entities(text: str) -> str:
    """`text` with the characters that HTML's entities stand for, such as é for `&eacute;`."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def plain_text(value: str) -> str:
    r"""The text of a field, on one line and with its escapes undone.

    >>> plain_text(r"Dvo\vr\'ak &amp; Caf\u00e9")
    'Dvořák & Café'
    """
    return tidy(_unescaped(value))


def lyrics_of(lines: Iterable[str]) -> str:
    """The words of one verse, from the `w:` lines that align its syllables with the notes.

    >>> lyrics_of(["row*your boat_ gent-ly down|stream, mer-", "ri-ly"])
    'row your boat gently down stream, merrily'
    """
    text = "\n".join(_unescaped(line.removesuffix("\\")) for line in lines)
    text = _BETWEEN_SYLLABLES.sub(_gap, text).replace("\\-", "-").replace("~", " ")
    return "\n".join(filter(None, map(tidy, text.split("\n"))))


def _gap(marks: re.Match[str]) -> str:
    return "" if "-" in marks[0] else "\n" if "\n" in marks[0] else " "


def _unescaped(text: str) -> str:
    text = without_entities(text)
    return _ESCAPE.sub(_character, text) if "\\" in text else text


def _character(escape: re.Match[str]) -> str:
    if escape["letter"]:
        return _LETTERS[escape["letter"]]
    if escape["accent"]:
        base = escape["base"] or escape["braced"]
        letter = unicodedata.normalize("NFC", base + _ACCENTS[escape["accent"]])
        return letter if len(letter) == 1 else escape[0][1:]  # As in \"Quoted words\".
    code = (
        int(escape["octal"], 8) if escape["octal"] else int(escape["hex"] or escape["long_hex"], 16)
    )
    return chr(code).encode(errors="replace").decode()  # Half of a UTF-16 pair is no character.
