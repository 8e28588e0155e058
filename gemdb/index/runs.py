"""Import these from gemdb.index.groups."""

from gemdb.index.groups import TAIL
from gemdb.index.groups import PageGroups as Runs

__all__ = ["TAIL", "Runs"]
