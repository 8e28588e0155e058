"""The names of keys, spelled one way whatever the file says."""

# The sharps that each mode's signature has, less those of the major key on the same tonic.
MODE_FIFTHS = {"": 0, "m": -3, "lyd": 1, "mix": -1, "dor": -2, "phr": -4, "loc": -5}
ORDER_OF_SHARPS = "FCGDAEB"
MOST_SHARPS = len(ORDER_OF_SHARPS)  # Or flats, in a real key signature.

_OTHER_MODE_NAMES = {"min": "m", "aeo": "m", "mol": "m"}


def mode_name(mode: str) -> str:
    """The key of `MODE_FIFTHS` for any spelling of a mode. An unknown mode counts as major."""
    start = mode.strip()[:3].lower()
    return start if start in MODE_FIFTHS else _OTHER_MODE_NAMES.get(start, "")


def key_name(fifths: int, mode: str = "") -> str:
    """The name of the key that has `fifths` sharps, or flats if negative, in the given `mode`.

    >>> key_name(2), key_name(-2, "major"), key_name(3, "minor"), key_name(1, "Dorian")
    ('D', 'Bb', 'F#m', 'Ador')
    """
    mode = mode_name(mode)
    sharps, letter = divmod(fifths - MODE_FIFTHS[mode] + 1, len(ORDER_OF_SHARPS))
    return ORDER_OF_SHARPS[letter] + "#" * sharps + "b" * -sharps + mode
