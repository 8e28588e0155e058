"""Whatever happens to a folder, no title or field is lost or lands on another tune."""

import os
import random

import pytest

from tests.songs.songs import LETTERS, PITCHES, write


class RandomFolder:
    """Tunebooks that change at random. Their tunes may be untitled, or versions of each other."""

    ACTIONS = [
        "insert",
        "version",
        "overwrite",
        "edit",
        "retitle",
        "shuffle",
        "delete",
        "rename",
        "move",
        "swap",
    ]

    def __init__(self, path, seed):
        self.path, self.dice = path, random.Random(seed)
        self.tunes = []  # The title and notes of each tune. Its position here is its number.
        self.books = {}  # By file name, the numbers of its tunes.
        self.books["always.abc"] = [self._new(False)]
        self._save("always.abc")

    def change(self, may_edit):
        """Change a file or two. Only tunes in the set `may_edit` are edited, and once."""
        dice, books = self.dice, self.books
        name = dice.choice([*sorted(books.keys() - {"always.abc"}), "new.abc"])
        other = f"{dice.randrange(3)}/{dice.randrange(3)}.abc"
        book, action = books.setdefault(name, []), dice.choice(self.ACTIONS)
        if action in ("insert", "version", "overwrite") or not book:
            if action == "overwrite":
                book.clear()
            book.insert(dice.randint(0, len(book)), self._new(action == "version"))
        elif action in ("edit", "retitle") and (number := dice.choice(book)) in may_edit:
            may_edit.remove(number)
            title, notes = self.tunes[number]
            notes[dice.randrange(len(notes))] = dice.choice(LETTERS)
            self.tunes[number] = (f"{title} mended" if action == "retitle" else title, notes)
        elif action == "shuffle":
            dice.shuffle(book)
        elif action == "delete":
            book.pop(dice.randrange(len(book)))
        elif action in ("rename", "move", "swap") and other != name:
            there = books.get(other, [])
            books[name], books[other] = {
                "rename": ([], book),
                "move": (book[1:], book[:1] + there),
                "swap": (there, book),
            }[action]
            self._save(other)
        self._save(name)

    def numbers(self):
        return {number for book in self.books.values() for number in book}

    def number_of(self, song):
        """Which tune a song is, by its notes alone."""
        notes = [LETTERS[PITCHES.index(pitch)] for pitch in song.melody.pitches]
        [number] = [number for number in self.numbers() if self.tunes[number][1] == notes]
        return number

    def _new(self, is_version):
        title = self.dice.choice(["", f"Air number {len(self.tunes)}"])
        notes = self.dice.choices(LETTERS, k=self.dice.choice([32, 64]))
        if is_version:  # Of the tune that always stays: it has the same title and first half.
            title, first = "Air of many versions", self.tunes[0][1]
            notes = first[: len(first) // 2] + self.dice.choices(LETTERS, k=len(first) // 2)
        self.tunes.append((title, notes))
        return len(self.tunes) - 1

    def _save(self, name):
        if self.books[name]:
            write(self.path / name, *(self.tunes[number] for number in self.books[name]))
        else:
            del self.books[name]
            (self.path / name).unlink(missing_ok=True)


def follow_random_changes(db, path, seed, steps):
    """Change a folder and its catalogue at random, and hold every song to the tune that it was."""
    folder, dice = RandomFolder(path, seed), random.Random(seed)
    ids, marked, removed = {}, {}, set()
    for step in range(steps):
        known, first_new = folder.numbers(), len(folder.tunes)
        may_edit = set(known)
        for _ in range(dice.randint(1, 4)):
            folder.change(may_edit)
        if dice.random() < 0.4:
            db.add(path)
        db.sync(path)
        # A version that comes just as another goes is taken for an edit of it, and rightly so.
        gone = {ids[n]: n for n in known - folder.numbers() if is_version(folder, n) and n in ids}
        songs = {folder.number_of(each): each for each in db}
        for number, each in songs.items():
            if number >= first_new and is_version(folder, number) and each.id in gone:
                marked[number] = marked.get(gone[each.id])
            assert ids.setdefault(number, each.id) == each.id
            assert each.metadata.get("mark") == marked.get(number)
            assert marked.get(number) is None or each.title == f"Mine {marked[number]}"
        assert len(songs) == len(db) and set(songs) == folder.numbers() - removed
        for number in dice.sample(sorted(songs), (len(songs) + 1) // 2):
            if number and not is_version(folder, number) and dice.random() < 0.05:
                db.remove(ids[number])
                removed.add(number)
            else:
                marked[number] = mark = f"{step} {number}"
                db.update(ids[number], title=f"Mine {mark}", metadata={"mark": mark})
    assert db.check().ok


def is_version(folder, number):
    return folder.tunes[number][0].startswith("Air of many versions")


@pytest.mark.parametrize("seed", range(int(os.environ.get("GEMDB_TRIALS", 4))))
def test_no_field_ever_lands_on_another_tune_or_is_lost(db, tunes, seed):
    follow_random_changes(db, tunes, seed, steps=25)
