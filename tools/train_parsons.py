"""Train the score and the confidence of Parsons code, on codes that are made from real tunes.

    python -m tools.train_parsons

The score is fitted to half of the codes. The confidence, and the figures, come from the others.
"""

import argparse
from dataclasses import replace

import numpy as np

import gemdb
from bench.hum_data import NAMES, catalogue
from gemdb.index.ids import song_number_of
from gemdb.lab.cases import CandidateTable
from gemdb.lab.ranking import fit_ranker
from gemdb.matching.files import PRESET_FOLDER
from gemdb.matching.melodies import SongCandidates
from gemdb.matching.ranker import RIVALS
from gemdb.music.typed import Contour
from gemdb.songs.search.contours import ContourSource
from gemdb.songs.search.scope import Scope
from tools.default_trials import FEW_SONGS, among_few, calibrate, trial

HEADER = "/ The pipeline for Parsons code, written by tools/train_parsons.py.\n"
EDITS = "no_uds0.7_edit"
SCORED = (EDITS, "contour_steps", "contour_surprise")
CODES, FEWEST_STEPS, MOST_STEPS = 1200, 6, 40
SLIPS = 0.03  # The share of steps that are typed wrongly or left out.


def coded(db: gemdb.Database, seed: int) -> tuple[SongCandidates, int]:
    """The candidates for the code of a random passage in `db`, and the label of its song."""
    random = np.random.default_rng(seed)
    with db.snapshot() as snapshot:
        answer = int(song_number_of(random.choice(snapshot.owners())))
        steps = np.sign(np.diff(snapshot.song(answer).melody.pitches)).astype(np.int8)
        size = min(int(random.integers(FEWEST_STEPS, MOST_STEPS + 1)), len(steps))
        steps = steps[random.integers(len(steps) - size + 1) :][:size]
        wrong, left_out = random.random((2, size)) < SLIPS / 2
        steps[wrong] = (steps[wrong] + 2) % 3 - 1
        found, _ = next(ContourSource(Contour(steps[~left_out])).candidates(Scope(snapshot)))
    return found, answer


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    pipeline = gemdb.parse_pipeline(f"rank,{EDITS},{RIVALS}")
    with catalogue(list(NAMES)) as db:
        tables = []
        for seed in range(CODES // 2):
            found, answer = coded(db, seed)
            left = pipeline.run(found).candidates
            query = np.full(len(left), seed)
            tables.append((left.matrix(SCORED), query, left.label, left.label == answer))
        table = CandidateTable(*map(np.concatenate, zip(*tables, strict=True)))
        pipeline = replace(pipeline, ranker=fit_ranker(SCORED, table, against_chance=True))
        trials = []
        for seed in range(CODES // 2, CODES):
            found, answer = coded(db, seed)
            kind = "20 steps or more" if found.measure("contour_steps")[0] >= 20 else "fewer steps"
            few = among_few(found, answer, seed)
            trials.append(trial(db, kind, found, answer, pipeline, ()))
            trials.append(trial(db, FEW_SONGS, few, answer, pipeline, ()))
    pipeline = replace(pipeline, confidence=calibrate(trials, ()))
    (PRESET_FOLDER / "parsons.txt").write_text(HEADER + str(pipeline), encoding="utf-8")


if __name__ == "__main__":
    main()
