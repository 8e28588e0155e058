import pytest

import gemdb


def test_pages_of_all_songs_and_of_a_keyword(tmp_path):
    melody = gemdb.Melody([60, 62, 64], [0.5] * 3)
    with gemdb.open(tmp_path / "songs.gem") as db:
        db.add(gemdb.Song(f"s{n}", melody, title="Reel" if n % 2 else "Jig") for n in range(7))
        db.remove("s1")

        def page(*keyword, **options):
            total, songs = db.browse(*keyword, **options)
            return total, [song.id for song in songs]

        assert page(start=1, count=2) == (6, ["s2", "s3"])
        assert page("REEL") == (2, ["s3", "s5"])
        assert page("jig", start=3) == (4, ["s6"])
        assert page(start=10**30) == (6, [])
        assert page("waltz") == (0, [])
        with pytest.raises(gemdb.InputError, match="start"):
            db.browse(start=-1)
