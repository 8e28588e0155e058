"""Run a search's later stages on one tune, so that their kernels are compiled and cached.

On a first run, the command line starts this module as a second process. It needs no database, so it
can compile these kernels on another core while the command compiles those of the index.
"""

import gc

import numpy as np

from gemdb.audio.simulate import simulate_track
from gemdb.matching.files import load_pipeline
from gemdb.matching.verifier.places import PlaceCandidates
from gemdb.music.melody import Lines, Melody
from gemdb.music.windows import Timeline
from gemdb.songs.search.queries import hear
from gemdb.songs.search.scan import SongRuns, scan

PITCHES = [60, 62, 64, 60, 67, 65, 64, 62] * 3


def rehearse() -> None:
    """Find a simulated hum in its tune, judge the places, and compare the first with its rivals."""
    tune = Melody(PITCHES, np.full(len(PITCHES), 0.4))
    heard, lines = hear(simulate_track(tune, seed=0))[0], Lines.of([tune])
    songs, owners = Timeline.of(lines), np.zeros(1, np.int64)
    anchors, costs, _ = scan(heard, SongRuns.of(songs))
    places = PlaceCandidates(heard, owners, lines, songs, anchors, costs, len(costs))
    pipeline = load_pipeline("default")
    pipeline.verify(pipeline.apply_filters(places, k=1)).candidates.versions_of(0)


if __name__ == "__main__":
    gc.disable()  # The process is short-lived, and collecting would slow the compiler.
    rehearse()
