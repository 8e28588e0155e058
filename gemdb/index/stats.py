"""Import these from gemdb.index.results."""

from gemdb.index.results import Stage, Stats

__all__ = ["Stage", "Stats"]
