"""From the bytes of a MusicXML file to its measures, one at a time, so that memory stays small."""

import codecs
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from gemdb.common.text import Encoding, as_written, find_encoding
from gemdb.errors import InputError

MAX_UNPACKED_BYTES = 64_000_000  # A symphony has up to 40 MB.
MAX_MEASURE_BYTES = 2_000_000  # Also of the header. An orchestra's bar has 100 kB.
_MAX_TAGS = 4_000_000  # As many as the largest score holds when the tags are MusicXML's.
# A note or rest has 10 to 40 tags and attributes. Counting them refuses early a file that is large
# but holds little music.
_SPARE_MARKUP, _MARKUP_A_NOTE = 200_000, 100
_MAX_MEMBERS = 10_000  # Files in an archive: the score, and perhaps its parts and pictures.
_CHUNK_BYTES = 1 << 13  # The elements of larger chunks keep the garbage collector busy.
_CLOSING_BYTES = 100  # At the end of a file that is whole, these hold the root's closing tag.
_SAMPLE_BYTES = 1 << 17  # On each side of the first accent, in which to find the encoding.

_SCORE_NAME = re.compile(r"(?i)(?!META-INF/|__MACOSX/).*\.(music)?xml")
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)""")
_WORDS = re.compile(rb"<(?:\w+-title|creator|text|credit-words|part-name)\b[^<>]*>([^<]*)")
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
# What lets a few bytes stand for many: entities, default attributes and a long namespace.
_EXPANDING = [
    re.compile(r"<!(?:ENTITY|ATTLIST)"),
    re.compile(r"""xmlns[^<>=]{0,80}=\s*+(?:"[^"]{300}|'[^']{300})"""),
]
_EXPANDING_WITHIN = 1000  # Characters, which is how far one chunk is read on into the next.


class ScoreStream:
    """A plain or compressed file. From the first measure on, `header` has what precedes it."""

    def __init__(self, data: bytes, encoding: str | None):
        self._data = _unpack(data) if data.startswith(b"PK") else data
        if self._data.count(b"<") > _MAX_TAGS:
            raise InputError(f"over the limit of {_MAX_TAGS:,} XML tags")
        self.encoding = _encoding(self._data, encoding)
        self.header = Element("header")
        self._notes = 0
        self._has_begun = False

    def measures(self) -> Iterator[tuple[str, Element]]:
        """The id of a part and what it has in one measure, in the order of the file."""
        builder = TreeBuilder()
        document = builder.start("document", {})  # Its child is the root, as that grows.
        parser = XMLParser(target=builder)
        waiting = 0  # Bytes since a measure last ended.
        spare = _SPARE_MARKUP
        try:
            for chunk in _chunks(self._data, self.encoding):
                spare += _MARKUP_A_NOTE * chunk.count("<duration>")
                spare -= chunk.count("<") + chunk.count("=")
                if spare < 0:
                    raise InputError(
                        f"over the limit of {_MARKUP_A_NOTE} tags and attributes for each note"
                    )
                parser.feed(chunk)
                finished = self._take(document, is_whole=False)
                waiting = 0 if finished else waiting + _CHUNK_BYTES
                if waiting > MAX_MEASURE_BYTES:
                    raise InputError(
                        f"over the limit of {MAX_MEASURE_BYTES / 1e6:.0f} MB in a measure or header"
                    )
                yield from finished
            parser.close()
        except (ParseError, UnicodeEncodeError) as error:  # The latter is half a character.
            yield from self._take(document, is_whole=True)
            # A fault, such as a tag left open, does no harm if it shows only after the last note.
            has_all_notes = 0 < self._notes == self._data.count(b"</note>")
            if not (has_all_notes and b"</score-" in self._data[-_CLOSING_BYTES:]):
                raise InputError(f"not well-formed XML: {error}") from None
        yield from self._take(document, is_whole=True)

    def _take(self, document: Element, *, is_whole: bool) -> list[tuple[str, Element]]:
        """Take the finished measures out of the tree. Until it `is_whole`, the last is open."""
        if not len(document):
            return []
        root = document[0]
        if root.tag not in ("score-partwise", "score-timewise"):
            raise InputError(f"not MusicXML: its root is <{root.tag[:40]}>, not <score-partwise>")
        found = []
        for child in root:
            is_open = child is root[-1] and not is_whole
            if child.tag == "part":
                stop = len(child) - is_open
                id = child.get("id", "")
                found += [(id, each) for held in child[:stop] for each in held.iter("measure")]
                del child[:stop]
            elif child.tag == "measure" and not is_open:
                found += [(part.get("id", ""), part) for part in child.findall("part")]
            elif not (is_open or found or self._has_begun):
                self.header.append(child)
        del root[: len(root) - (not is_whole)]
        self._has_begun |= bool(found)
        self._notes += sum(len(measure.findall("note")) for _, measure in found)
        return found


def _encoding(data: bytes, given: str | None) -> Encoding:
    """The encoding that is given, or marked by the first bytes, or declared, or else detected."""
    start = data[:4]
    if given is not None:
        return find_encoding(start, encoding=given)
    if start.startswith(codecs.BOM_UTF8):
        return Encoding("utf-8")
    if b"\0" in start:
        order = "le" if start[0] in b"<\xff" else "be"
        most_zeros_in_utf_16 = 2 if b"<" in start else 1
        return Encoding(f"utf-{32 if start.count(0) > most_zeros_in_utf_16 else 16}-{order}")
    declared = _DECLARED.match(data, 0, _EXPANDING_WITHIN)
    # An editor that saves UTF-16 as something else leaves the declaration as it was.
    if declared and not (name := as_written(declared[1])).startswith("utf-16"):
        return find_encoding(start, encoding=name)
    if data.isascii():
        return Encoding("utf-8")
    at = first.start() if (first := _NOT_ASCII.search(data)) else 0
    sample = data[max(at - _SAMPLE_BYTES, 0) : at + _SAMPLE_BYTES]
    return find_encoding(sample, words=b" ".join(_WORDS.findall(sample)))


def _chunks(data: bytes, encoding: Encoding) -> Iterator[str]:
    """The text of an XML file, a piece at a time. The parser knows few encodings by itself."""
    decoder = codecs.getincrementaldecoder(encoding.name)(
        "replace" if encoding.guessed else "strict"
    )
    before = ""
    for at in range(0, len(data), _CHUNK_BYTES):
        try:
            chunk = decoder.decode(data[at : at + _CHUNK_BYTES])
        except UnicodeError:
            raise InputError(
                f"the text is not in {encoding.name}; give its real encoding"
            ) from None
        if any(pattern.search(before + chunk) for pattern in _EXPANDING):
            raise InputError("the XML defines entities or the like, which gemdb does not expand")
        before = chunk[-_EXPANDING_WITHIN:]
        yield chunk if at else chunk.lstrip("\ufeff \t\r\n")


def _unpack(data: bytes) -> bytes:
    if data.count(b"PK\1\2") > _MAX_MEMBERS:  # Each entry of an archive's directory starts so.
        raise InputError(f"over the limit of {_MAX_MEMBERS:,} files in an .mxl archive")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _member(archive, _score_name(archive), MAX_UNPACKED_BYTES)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"not a readable .mxl archive: {error}") from None
    except ParseError as error:
        raise InputError(f"the container of this .mxl is not well-formed XML: {error}") from None


def _score_name(archive: zipfile.ZipFile) -> str:
    """The archive's only XML file, or else the one that its container names.

    The container comes second, as some programs write a broken one for a name with an apostrophe.
    """
    names = [name for name in archive.namelist() if _SCORE_NAME.fullmatch(name)]
    if len(names) == 1:
        return names[0]
    container = _member(archive, "META-INF/container.xml", MAX_MEASURE_BYTES)
    parser = XMLParser()
    for chunk in _chunks(container, _encoding(container, None)):
        parser.feed(chunk)
    entry = parser.close().find(".//{*}rootfile")
    return "" if entry is None else entry.get("full-path", "")


def _member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    entry = archive.getinfo(name)
    if entry.file_size > limit:
        raise InputError(
            f"unpacked: {entry.file_size / 1e6:,.1f} MB is over the limit of {limit / 1e6:,.0f} MB"
        )
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("an .mxl archive must be compressed with deflate")
    with archive.open(entry) as file:
        return file.read(entry.file_size)  # Bounded even if the stated size is false.
