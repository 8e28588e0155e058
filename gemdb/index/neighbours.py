"""Import these from gemdb.index.results."""

from gemdb.index.results import Neighbours
from gemdb.index.results import WindowHits as Hits

__all__ = ["Neighbours", "Hits"]
