"""The decorators by which users add components, once gemdb's own have taken their names."""

import gemdb.matching.vocabulary  # noqa: F401
from gemdb.matching.registry import comparison, measure, transform

__all__ = ["comparison", "measure", "transform"]
