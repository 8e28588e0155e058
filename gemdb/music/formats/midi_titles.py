"""Whether the name of a MIDI file's first track is a title, or only says what the track is for."""

import re
import unicodedata

from gemdb.music.score import real_title

# The words of which sequencers make the names of new songs and tracks.
_DEFAULTS = """
    untitled new title score tune track tk trk spur piste pista traccia staff stave part seq
    sequence midi export default conduct conductor tempo control master meta system set setup up
    channel ch chan music fragment words lyrics soft karaoke winjammer inst instrument instr region
    transport pattern clip out output port map marker markers signature time project smf gm gs xg
    microsoft wavetable general reset unnamed copy
"""
# The roles of tracks, General MIDI's instruments, their names in scores, and common plug-ins.
_INSTRUMENTS = """
    soprano alto tenor baritone bass solo right left hand rh lh treble upper lower in flat sharp
    chord accompaniment backing harmony rhythm drum kit percussion and
    piano pianoforte pno klavier keyboard key grand upright acoustic electric bright honky tonk
    rhodes wurlitzer steinway yamaha roland korg concert studio classic classical stereo soft
    harpsichord cembalo clavinet clavi celesta glockenspiel box vibraphone marimba xylophone tubular
    bell dulcimer organ orgel orgue organo drawbar percussive rock church reed pipe hammond
    accordion akkordeon accordeon harmonica bandoneon guitar gtr gitarre guitare guitarra chitarra
    nylon steel jazz clean muted overdriven overdrive distortion harmonics finger fingered pick
    picked fretless slap violin violine violon violino viola cello violoncello contrabass double
    fiddle tremolo pizzicato string orchestral orchestra harp harfe timpani ensemble section choir
    aah ooh trumpet trompete trompette tromba trombone posaune tuba euphonium cornet french english
    horn brass sax saxophone saxophon oboe hautbois bassoon fagott clarinet klarinette clarinette
    clarinetto piccolo flute flote flauto flauta recorder blockflote pan shakuhachi tin whistle
    ocarina sitar banjo mandolin ukulele lute shamisen koto kalimba bagpipe synth synthesizer square
    saw sawtooth sine wave pad pluck arp warm poly polysynth fx sampler
    fl flex sytrus harmor xosc fruity soundfont player lsd serum sylenth massive kontakt nexus vital
    omnisphere keyscape halion sonic se pianoteq sforzando operator analog simpler vst vsti
    smartmusic softsynth aria garritan noteperformer
    ピアノ トラック 钢琴 鋼琴 音轨 轨道 피아노 트랙 фортепиано пианино дорожка
"""
# These are titles too, unless they name a track that plays.
_TUNES = "melody melodie melodia main vocal voice voix voz lead theme demo メロディ 主旋律"

_NO_TITLE_WORDS = frozenset((_DEFAULTS + _INSTRUMENTS).split())
_TRACK_WORDS = _NO_TITLE_WORDS | frozenset(_TUNES.split())
_KEY_OR_NUMBER = re.compile(r"[a-h][b♭]?|[ivx]{1,3}|st|nd|rd|th")
_FIRST_SONG = re.compile(r"(?i)(new|my|midi)?\W*song(\d*|\W*0*1)")  # "Song 2" was typed.
_CREDIT = re.compile(
    r"(?i)(\W*|arr\w*\W*)(copyright|\(c\)|©)"
    r"|(sequenced|generated|created|arranged|composed|music|words and music) (by|with)\b"
)
# Random typing: no vowel, too many consonants in a row, or stray punctuation.
_GIBBERISH = re.compile(
    r"(?ai)^[^aeiouy\x80-\U0010ffff]*$|^[;:,!%*]|[;:,!%*§][a-z]|;$"
    r"|[b-df-hj-np-tv-xz]{6}|\b(?![sct]|mr|phr)[b-df-hj-np-tv-xz]{3}"
)


def title_in_name(name: str, *, is_playing: bool) -> str:
    """The title in the `name` of a file's first track, or "". That track `is_playing` notes or not.

    >>> [title_in_name(name, is_playing=True) for name in ("Piano Man", "Piano, FL Keys 1")]
    ['Piano Man', '']
    """
    title = real_title(name)
    if not title or _FIRST_SONG.fullmatch(title) or _CREDIT.match(title):
        return ""
    if (title.islower() or title.isupper()) and _GIBBERISH.search(title):
        return ""
    # Score editors name a track by its instrument, then a comma and whatever it was called before.
    if is_playing and _has_only(_TRACK_WORDS, title.partition(",")[0]):
        return ""
    return "" if _has_only(_NO_TITLE_WORDS, title) else title


def _has_only(known: frozenset[str], name: str) -> bool:
    """Whether all the words of `name` are `known`, whatever their accents, case or number."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    plain = re.sub("[\u0300-\u0303\u0308]", "", unicodedata.normalize("NFD", spaced))
    return all(
        word in known or word.removesuffix("s") in known or _KEY_OR_NUMBER.fullmatch(word)
        for word in re.findall(r"[^\W\d_]+", unicodedata.normalize("NFC", plain).lower())
    )
