import json
import re
from itertools import islice

import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track
from gemdb.matching.vocabulary import describe
from gemdb.songs.search.windows import Effort
from tests.lab.reports.conftest import opening, table_of

ODE = starter.song("ode-to-joy").melody
HUM = simulate_track(ODE, start=0)
PASSAGE = gemdb.Melody(ODE.pitches[:15] + 3, ODE.durations[:15], ODE.onsets[:15])
PAUSED = gemdb.PitchTrack(np.insert(HUM.pitches, 250, np.zeros(250)), HUM.rate)
LONG = simulate_track(ODE, start=0, seconds=26)


@pytest.mark.parametrize("pipeline", ["default", "wang2006", "zhu2003", "contour"])
@pytest.mark.parametrize("query", [HUM, PASSAGE, LONG, "*RUURDDDDRUURDR"], ids=range(4))
def test_it_explains_the_answer_that_search_gives(songs, query, pipeline):
    report = gemdb.explain(songs, query, song="greensleeves", pipeline=pipeline)
    assert report.matches == songs.search(query, pipeline=pipeline)
    for fit, match in zip(report.fits, report.matches[:2], strict=True):
        assert (fit.id, fit.line) == (match.song.id, match.line)
        assert sum(share.points for share in fit.shares) == pytest.approx(match.score, abs=1e-4)
    assert (report.expected.rank is None) != (report.expected.loss is None)
    assert "Greensleeves" in str(report)
    assert json.dumps(report.to_json(), allow_nan=False)


def test_a_faultless_passage_is_aligned_note_for_note(songs):
    fit, other = gemdb.explain(songs, PASSAGE).fits
    assert fit.overlay.key == pytest.approx(3)
    assert [step.note.pitch for step in fit.steps] == ODE.pitches[:15].tolist()
    assert [step.sung.pitch for step in fit.steps] == pytest.approx(ODE.pitches[:15], abs=0.1)
    assert np.mean([s.evidence for s in fit.steps]) > np.mean([s.evidence for s in other.steps])


def test_a_wrong_note_and_its_two_intervals_lose_the_most_evidence(songs):
    def evidence(error):
        sung = gemdb.Melody(PASSAGE.pitches + error * (np.arange(15) == 6), PASSAGE.durations)
        return [step.evidence for step in gemdb.explain(songs, sung).fits[0].steps]

    assert set(np.subtract(evidence(0), evidence(-1.5)).argsort()[-3:]) == {5, 6, 7}


def test_notes_lie_on_the_track_after_a_long_pause(songs):
    report = gemdb.explain(songs, PAUSED)
    time, raw, used = report.track
    assert np.isnan(used[np.isnan(raw)]).all()
    assert report.notes[-1].end > 11
    for pitch, start, end in report.notes:
        assert np.nanmedian(used[(time >= start) & (time <= end)]) == pytest.approx(pitch, abs=1)


def test_ranks_are_those_of_search(songs):
    for rank, match in enumerate(songs.search(HUM, 3), 1):
        assert gemdb.explain(songs, HUM, song=match.song.id, k=3).expected.rank == rank
    pipeline = gemdb.parse_pipeline("candidates,phrases\nscore{\nts_ldtw5,0:0,1000:-1000\n}")
    fifth = songs.search(HUM, 5, pipeline=pipeline)[-1].song.id
    assert gemdb.explain(songs, HUM, song=fifth, k=1, pipeline=pipeline).expected.rank == 5


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("le,ts_ldtw5,-1", ", and needs at most -1."),
        ("rank,no_len_ratio,1", ", and needs at most "),
        (
            "boost{3,1\nle,ts_ldtw5,-1\nge,ts_ldtw5,-1\n}",
            "the song gets 25% and needs 50%",
        ),
    ],
)
def test_the_filter_that_dropped_it_is_named(songs, lines, words):
    text = f"candidates,phrases\nstage,easy\nge,ts_ldtw5,-1\nstage,hard\n{lines}\nrank,ts_ldtw5,1"
    report = gemdb.explain(songs, HUM, song="ode-to-joy", k=1, pipeline=gemdb.parse_pipeline(text))
    assert report.expected.loss.stage == "hard"
    assert words in report.expected.loss.reason
    assert report.expected.fit.id == "ode-to-joy"
    into, out, *_ = table_of(report, "stage")["hard"]
    assert opening(report).startswith(
        'The expected song, Ode to Joy, was lost at the stage "hard". '
        f"That stage keeps {out} of {into}."
    )
    assert not re.search(r"ts_ldtw5|no_len_ratio|\ble,", opening(report))


@pytest.mark.parametrize("query", [HUM, LONG], ids=["short", "in parts"])
def test_a_reason_has_the_counts_of_the_table(songs, query):
    pipeline = gemdb.parse_pipeline(
        "candidates,windows\nstage,few\nrank,no_len_ratio,50\nrank,ts_ldtw5,1"
    )
    report = gemdb.explain(songs, query, song="greensleeves", k=1, pipeline=pipeline)
    into, out, *_ = table_of(report, "stage")["few"]
    assert f"keeps {out} of {into}." in opening(report)


def test_a_value_that_just_fails_is_told_from_its_limit(songs):
    def report(limit):
        pipeline = gemdb.parse_pipeline(f"candidates,phrases\nle,ts_ldtw5,{limit}")
        return gemdb.explain(songs, HUM, song="ode-to-joy", pipeline=pipeline)

    reason = report(-0.9999 * report(1e6).expected.fit.score).expected.loss.reason
    value, limit = re.search(r"it has (\S+), and needs at most (\S+)\.$", reason).groups()
    assert float(value) > float(limit)


def test_it_opens_with_why_the_first_song_won(songs):
    report = gemdb.explain(songs, PASSAGE)
    second = report.fits[1]
    measures = table_of(report, "measure")
    *_, lead, _ = measures.pop("score")
    most = max(measures, key=lambda name: float(measures[name][2]))
    assert opening(report) == (
        f"Ode to Joy came first, {lead[1:]} points ahead of {second.title}. It gains most on the "
        f'measure "{describe(most)}". Of the 15 notes of the song that the query covers, it has 15 '
        "within a semitone."
    )
    shown = sum(float(points.split()[0]) for points, *_ in measures.values())
    assert shown == pytest.approx(report.matches[0].score, abs=0.005 * len(measures))
    behind = opening(gemdb.explain(songs, PASSAGE, song=second.id))
    assert f"came in at number 2, {lead[1:]} points behind the first" in behind


def test_it_says_why_nothing_matches(songs, tmp_path):
    assert opening(gemdb.explain(songs, HUM, keyword="zzzz")).startswith("No song has the keyword")
    strict = gemdb.parse_pipeline("candidates,phrases\nstage,strict\nle,ts_ldtw5,-1")
    assert '"strict" dropped all' in opening(gemdb.explain(songs, HUM, pipeline=strict))
    with gemdb.open(tmp_path / "empty.gem") as empty:
        assert "none to compare" in opening(gemdb.explain(empty, HUM))


def test_the_pitch_axis_holds_the_whole_hum(songs):
    pitches = HUM.pitches.copy()
    pitches[100:103] += 19 * (pitches[100:103] > 0)
    pitches[200:260] += 7 * (pitches[200:260] > 0)
    report = gemdb.explain(songs, gemdb.PitchTrack(pitches, HUM.rate), song="greensleeves")
    charts = report.charts()
    for name in ("pitch track", "first song", "expected song"):
        axes = charts[name].axes[0]
        drawn, (low, high) = (
            np.concatenate([line.get_ydata() for line in axes.lines]),
            axes.get_ylim(),
        )
        assert low < np.nanmin(drawn) < np.nanmax(drawn) < high


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"keyword": "birthday"}, 'Its text does not match "birthday".'),
        (
            {"keyword": "ode", "where": {"id": "ode-to-joy", "year": 1985}},
            'Its field "year" is missing, or is not what was asked for.',
        ),
    ],
)
def test_the_keyword_or_field_that_left_it_out_is_named(songs, options, reason):
    assert gemdb.explain(songs, HUM, song="ode-to-joy", **options).expected.loss.reason == reason


def test_a_keyword_drops_it(songs):
    report = gemdb.explain(songs, HUM, song="ode-to-joy", keyword="birthday")
    assert report.expected.loss.stage == "keyword"
    assert "would have come first" in " ".join(str(report).split())


@pytest.mark.parametrize(
    ("stage", "effort"),
    [
        ("r-tree", {"hits": 5, "pages": 1}),
        ("ldtw", {"hits": 1, "pages": None}),
        ("votes", {"hits": 1000, "pages": None, "lines": 1}),
    ],
)
def test_each_stage_of_the_index_can_drop_it(tmp_path, monkeypatch, stage, effort):
    usual = Effort.of(0)._replace(**{"lines": 1000} | effort)
    monkeypatch.setattr(
        Effort, "of", lambda _, cap: usual if cap == "auto" else usual._replace(pages=cap)
    )
    steps = np.random.default_rng(0).integers(-4, 5, (900, 40))
    voted = gemdb.parse_pipeline("candidates,windows\nge,votes,1")
    with gemdb.open(tmp_path / "walks.gem") as db:
        db.add(
            gemdb.Song(f"{n}", gemdb.Melody(60 + row, [0.4] * 40)) for n, row in enumerate(steps)
        )
        losses = (gemdb.explain(db, HUM, song=song.id, pipeline=voted).expected.loss for song in db)
        assert stage in (loss and loss.stage for loss in islice(losses, 30))


def test_bad_arguments(songs, series):
    with pytest.raises(gemdb.NotFoundError, match="nothing"):
        gemdb.explain(songs, HUM, song="nothing")
    with pytest.raises(gemdb.InputError, match="too short"):
        gemdb.explain(songs, gemdb.PitchTrack([60] * 5, 50))
    with pytest.raises(gemdb.InputError, match="database of songs"):
        gemdb.explain(series, HUM)
