"""Every name that a pipeline can use, and what each one means.

Importing this module registers gemdb's own transforms, comparisons and measures. `gemdb` exports
the decorators from here, so that those names are taken before a user can register the same ones.
"""

import re

from gemdb.matching import comparisons, melodies, transforms  # noqa: F401
from gemdb.matching.names import ALIASES, BASES, WholeMeasure, find_measure
from gemdb.matching.registry import (
    COMPARISONS,
    MEASURES,
    TRANSFORMS,
    Component,
    comparison,
    measure,
    transform,
)
from gemdb.matching.verifier import measures  # noqa: F401

__all__ = ["comparison", "describe", "measure", "pipeline_names", "transform"]


def describe(name: str) -> str:
    """Say in words what the measure called `name` is."""
    found = find_measure(name)
    if isinstance(found, WholeMeasure):
        return found.group.descriptions[found.column]
    words = [BASES[found.feature.base][1]]
    for component, parameter in (*found.feature.steps, found.comparison):
        setting = "" if parameter is None else f" ({parameter:g})"
        text = re.sub("^[A-Z](?![A-Z])", lambda first: first[0].lower(), component.description)
        words.append((text or component.name) + setting)
    words += ["with the sides exchanged"] * found.reverse + ["without its sign"] * found.absolute
    return "; ".join(words)


def pipeline_names() -> dict[str, dict[str, str]]:
    """Every name and its description, under the kinds of name.

    The kinds are series, transform, comparison and whole measure. A parameter's default follows the
    name in brackets.
    """

    def entries(table: dict[str, Component]) -> dict[str, str]:
        return {
            name + ("" if default is None else f"[{default:g}]"): description
            for name, description, *_, default in table.values()
        }

    whole = [group.names[column] for group, column in MEASURES.values()]
    return {
        "series": {name: description for name, (_, description) in BASES.items()},
        "transform": entries(TRANSFORMS),
        "comparison": entries(COMPARISONS),
        "whole measure": {name: describe(name) for name in (*ALIASES, *whole)},
    }
