import pytest

import gemdb
from gemdb.index import ids
from gemdb.music.melody import MAX_LINES

MELODY = gemdb.Melody([60, 62], [1, 1])


def test_times_that_cannot_be_seconds_are_refused():
    with pytest.raises(gemdb.InputError, match="seconds"):
        gemdb.Melody([60], [3e38], [3e38])


def test_songs_go_in_sets_and_take_lists_for_tuples():
    songs = {gemdb.Song("a", MELODY, alternatives=kind([MELODY])) for kind in (list, tuple)}
    assert len(songs) == 1


@pytest.mark.parametrize("field", [{"alternatives": MELODY}, {"chosen": "x"}, {"chosen": None}])
def test_a_field_that_is_no_tuple_is_named(field):
    with pytest.raises(gemdb.InputError, match=next(iter(field))):
        gemdb.Song("a", MELODY, **field)


def test_a_song_may_have_as_many_lines_as_segment_ids_have_room_for():
    assert MAX_LINES == ids.MAX_LINES
    assert len(gemdb.Song("a", MELODY, alternatives=[MELODY] * 15).lines) == 16
    with pytest.raises(gemdb.InputError, match="at most 15 alternatives"):
        gemdb.Song("a", MELODY, alternatives=[MELODY] * 16)
