"""What `add` and `sync` say that they did."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

from gemdb.songs.sources import Skipped

UNCHANGED = "unchanged"
MOST_LISTED = 2  # More skips than this for one kind of reason are summed up in one line.
# What differs between reasons of one kind: a tune's id in front, another file's path, and numbers.
_PARTICULARS = re.compile(r"^\S+: |(?<=a copy of).*|\d[\d.,]*")


class _SongLists(NamedTuple):
    added: list[str]
    updated: list[str]
    skipped: list[Skipped]


class AddReport(_SongLists):
    """The ids of the songs that were `added` and `updated`, and what was `skipped`, with reasons.

    It is a tuple of those three. Beside them, `removed` are the ids of the songs whose tunes are
    gone, and `moved` those whose tunes are now in another file. `notices` are sentences for the
    user, such as that a file's encoding was guessed.
    """

    def __init__(self, *_: object, **__: object):
        self.removed: list[str] = []
        self.moved: list[str] = []
        self.notices: list[str] = []

    @property
    def refused(self) -> list[Skipped]:
        """What was skipped for any other reason than that it is stored already and unchanged."""
        return [each for each in self.skipped if each.reason != UNCHANGED]

    def refusals(self) -> list[str]:
        """A line for each refusal or, where there are many of one kind, one for them all."""
        kinds: dict[str, list[Skipped]] = defaultdict(list)
        for each in self.refused:
            kinds[_PARTICULARS.sub("", each.reason)].append(each)
        lines = []
        for first, *others in kinds.values():
            if len(others) < MOST_LISTED:
                lines += [f"{source}: {reason}" for source, reason in (first, *others)]
            else:
                lines.append(f"{first.source} and {len(others):,} more: {first.reason}")
        return lines

    def summary(self) -> str:
        """The counts, as in "2 added, 0 updated, 1 skipped"."""
        lists = self.to_json() | {"skipped": self.skipped}
        names = ("added", "updated", "moved", "removed", "skipped")
        return ", ".join(f"{len(lists[name]):,} {name}" for name in names if name in lists)

    def to_json(self) -> dict[str, Any]:
        """Return `added`, `updated` and `skipped`, and each other list that is not empty."""
        others = {name: items for name, items in vars(self).items() if items}
        return self._asdict() | {"skipped": [each._asdict() for each in self.skipped]} | others

    def __repr__(self) -> str:
        return "; ".join([f"<{self.summary()}>", *self.notices[:1]])


class SyncReport(AddReport):
    """An `AddReport` whose summary and JSON have `moved` and `removed` even if they are empty."""

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | vars(self)
