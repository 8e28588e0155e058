"""MIDI files: types 0, 1 and 2, in an RMID wrapper or not, with karaoke lyrics or without."""

import json
from collections import defaultdict
from itertools import compress
from typing import NamedTuple

from gemdb.errors import InputError
from gemdb.music.formats.midi_events import KEY, LYRIC, METRE, NAME, PART, TEXT, scan
from gemdb.music.formats.midi_pitch import sounding_notes
from gemdb.music.formats.midi_text import Text, Texts, read_words
from gemdb.music.formats.midi_titles import title_in_name
from gemdb.music.score import EXPORT_MARK, Part, Score, tidy_name
from gemdb.music.signature import MOST_SHARPS, key_name

MAX_TEXT_BYTES = 4_000_000  # In all text events. An exported song has its lyrics and fields there.

_HEADER_WITHIN = 512  # An RMID or MacBinary wrapper comes before the header.
_DEFAULT_SIGNATURES = {KEY: bytes([0, 0]), METRE: bytes([4, 2])}  # C major, and 4/4.
_SHORTEST_BEAT = 6  # A time signature's beat is a whole note halved at most so many times.


class _Signature(NamedTuple):
    """A key signature's sharps and whether it is minor, or a time signature's two numbers."""

    time: float
    tick: int
    track: int
    first: int
    second: int


def read_midi(data: bytes, encoding: str | None = None) -> Score:
    """Read a file, or as much of a damaged one as makes sense.

    `encoding` is that of its words, if the user gives it. It outranks the file's own tags.
    """
    start = data.find(b"MThd", 0, _HEADER_WITHIN)
    if start < 0:
        is_page = b"<html" in data[:_HEADER_WITHIN].lower()
        raise InputError(f"not a MIDI file: {'a web page' if is_page else 'no MThd header'}")
    data = data[start:]
    scanned = scan(data)
    tracks_and_programs, channels = [], []
    texts: Texts = defaultdict(lambda: defaultdict(list))
    signatures: dict[int, list[_Signature]] = {KEY: [], METRE: []}
    text_bytes, has_chosen_signature = 0, False
    for time, kind, track, value, size, tick in scanned.events.tolist():
        if kind == PART:
            tracks_and_programs.append((track, value))
            channels.append(size)
        elif kind in (TEXT, NAME, LYRIC):
            if (text_bytes := text_bytes + size) > MAX_TEXT_BYTES:
                raise InputError(f"over the limit of {MAX_TEXT_BYTES:,} bytes of text")
            texts[kind][track].append(Text(time, data[value : value + size]))
        elif kind in signatures and size >= 2:
            signatures[kind].append(_Signature(time, tick, track, data[value], data[value + 1]))
            has_chosen_signature = (
                has_chosen_signature or data[value : value + 2] != _DEFAULT_SIGNATURES[kind]
            )
    notes, is_pitched = sounding_notes(data, scanned, channels)
    programs = list(compress(tracks_and_programs, is_pitched))
    metadata = {}
    if has_chosen_signature and programs:
        metadata = _key_and_metre(signatures, notes["onset"][0], int.from_bytes(data[12:14]))
    if not texts:
        return Score(notes, [Part("", program) for _, program in programs], metadata=metadata)

    first_remark = next(iter(texts[TEXT].values()))[0].data if texts[TEXT] else b""
    if first_remark.startswith(EXPORT_MARK):
        names = {
            track: named[0].data.decode(errors="replace") for track, named in texts[NAME].items()
        }
        parts = [Part(tidy_name(names.get(track, "")), program) for track, program in programs]
        return _exported(Score(notes, parts), first_remark.removeprefix(EXPORT_MARK))

    words = read_words(texts, encoding)
    names, tracks = words.track_names, {track for track, _ in programs}
    # The first track's name is that of the piece, unless the track is one of several that play.
    title = names.get(0, "") if 0 not in tracks or len(tracks) == 1 else ""
    if title := title_in_name(title, is_playing=0 in tracks):
        del names[0]
    return Score(
        notes,
        [Part(names.get(track, ""), program) for track, program in programs],
        title=words.fields.pop("title", title),
        lyrics=words.lyrics,
        syllables=words.syllables,
        metadata=words.fields | metadata,
        guessed_encoding=words.guessed_encoding,
    )


def is_cut_off(data: bytes) -> bool:
    """Whether the last track is shorter than it says, and lacks the event that ends a track."""
    start = data.rfind(b"MTrk") + 8
    is_short = start + int.from_bytes(data[start - 4 : start]) > len(data)
    return is_short and data.find(b"\xff\x2f", start) < 0


def _key_and_metre(
    signatures: dict[int, list[_Signature]], first_onset: float, ticks_a_beat: int
) -> dict[str, str]:
    """The key and the metre in which the piece begins, where somebody chose them.

    Sequencers write C major and 4/4 unless they are told otherwise. So C major is never believed,
    and 4/4 only in a file whose key was set.
    """
    fields = {}
    if keys := _from_first_note(signatures[KEY], first_onset):
        sharps, is_minor = int.from_bytes([keys[0].first], signed=True), keys[0].second
        if abs(sharps) <= MOST_SHARPS and is_minor <= 1 and (sharps or is_minor):
            fields["key"] = key_name(sharps, "minor" if is_minor else "major")
    if metres := _from_first_note(signatures[METRE], first_onset):
        metre, *later = metres
        bar = 4 * ticks_a_beat * metre.first / 2**metre.second
        if later and later[0].tick - metre.tick <= bar:  # A pickup bar has a signature of its own.
            metre = later[0]
        name = f"{metre.first}/{2**metre.second}"
        if metre.first and metre.second <= _SHORTEST_BEAT and (name != "4/4" or fields):
            fields["metre"] = name
    return fields


def _from_first_note(signatures: list[_Signature], first_onset: float) -> list[_Signature]:
    """The signatures of the first track that has any, from the one that holds at the first note."""
    own = [signature for signature in signatures if signature.track == signatures[0].track]
    return own[max(sum(signature.time <= first_onset for signature in own) - 1, 0) :]


def _exported(score: Score, text: bytes) -> Score:
    """Restore what `gemdb export` wrote."""
    try:
        fields = json.loads(text)
        title, lyrics, metadata = str(fields["title"]), str(fields["lyrics"]), fields["metadata"]
        return score._replace(title=title, lyrics=lyrics, metadata=dict(metadata), is_export=True)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError("the metadata that gemdb wrote in this file is damaged") from None
