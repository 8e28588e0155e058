"""From a recording to a song."""

import os

from gemdb.audio.transcribe import melody_of_recording
from gemdb.music.melody import Song
from gemdb.music.score import title_from_name


def song_of_recording(recording: str | bytes, name: str) -> Song:
    """Make a song of a recording. Several threads may call this at once.

    Args:
        recording: A file's path, or its bytes.
        name: The file's name, whose stem becomes the song's id.

    Returns:
        The song, whose notes are timed in the recording's seconds. A recording with no melody
        raises `InputError`, and a file that is not a recording raises `NotSoundError`.
    """
    stem = os.path.splitext(os.path.basename(name))[0]
    return Song(stem, melody_of_recording(recording), title_from_name(stem), chosen=("recording",))
