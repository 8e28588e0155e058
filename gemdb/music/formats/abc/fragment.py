"""ABC that is typed or pasted, which may lack its header and its line breaks."""

import re

from gemdb.errors import InputError
from gemdb.music.formats.abc.book import split_header, split_tunes
from gemdb.music.formats.abc.fields import KEY

# Where a line began in a tune that was pasted into a box of one line.
_LOST_BREAK = re.compile(r"\s(?=[A-Zw]:(?![|:])|%%)(?![^][|]{0,80}\])|\\n")
_FRACTION = r"\d+/\d+"
# A field whose value has a known form, so that music can follow it on the same line.
_LEADING_FIELD = re.compile(
    rf"""(?x)\s*(
        K:\ *(?:(?i:none|hp)|(?i:{KEY.pattern.removeprefix("(?ix)")}))(?![^\s|\["])
            (?:\ +(?:[a-z]{{2,}}=\S+|treble\S*|bass\b))*
      | M:\ *(?:C\|?|none|[\d(+)]+/\d+) | L:\ *{_FRACTION} | P:\ *[A-Z]\b
      | Q:\ *(?:"[^"]*"\ *)?(?:{_FRACTION}\ *=\ *)?\d+
      | V:\ *\w+(?:\ +[a-z]{{2,}}=(?:"[^"]*"|\S+))*
    )"""
)


def whole_tune(text: str) -> str:
    r"""The first tune in `text`, with each field on a line of its own, and in C if it has no key.

    >>> whole_tune("M:6/8 K:G GAG GAB|").split()
    ['M:6/8', 'K:G', 'GAG', 'GAB|']
    """
    is_one_line = "\n" not in text
    if is_one_line and re.match(r"X: ?\d+[A-Z]:", text):
        raise InputError("its lines have run together; put a space or a line break between them")
    lines = _LOST_BREAK.split(text) if is_one_line else text.split("\n")
    for position, line in enumerate(lines):
        if is_one_line or "|" in line or position == len(lines) - 1:
            lines[position] = _fields_apart(line)
    tune = split_tunes("\n".join(lines))[0].text
    if not re.search(r"(?m)^\s*[XT]:", tune):  # A blank line ends a tune, but not a fragment.
        tune = re.sub(r"\n\s+", "\n", tune)
    header, music = split_header(tune)
    has_key = re.search(r"(?m)^\s*[Kk]:", header if "|" in music.partition("K:")[0] else tune)
    return tune if has_key else f"{header}\nK:C\n{music}"


def _fields_apart(line: str) -> str:
    """`line` with a line break after each field that music follows."""
    fields = []
    while field := _LEADING_FIELD.match(line):
        fields.append(field[1])
        line = line[field.end() :]
    if fields and line.strip():
        fields.append(line)
    return "\n".join(fields) or line
