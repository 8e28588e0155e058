"""Import these from gemdb.dtw.metric."""

from gemdb.dtw.metric import rescale

__all__ = ["rescale"]
