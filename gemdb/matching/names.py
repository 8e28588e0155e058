"""Read the name of a feature or a measure.

A name is a registered measure, or else `base[_transform...][_comparison][_rev][_abs]`. gemdb's own
parts are registered by `gemdb.matching.vocabulary`, which every pipeline imports.
"""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from gemdb.errors import InputError
from gemdb.matching.features import Compared, Feature, Operation
from gemdb.matching.registry import (
    COMPARISONS,
    MEASURES,
    ON_CHANGE,
    TRANSFORMS,
    Component,
    Form,
    Group,
)

BASES: dict[str, tuple[Form, str]] = {
    "ts": ("series", "the time series"),
    "no": ("series", "the notes' pitches"),
    "du": ("series", "the notes' durations"),
    "nd": ("pairs", "the notes' pitches and durations"),
}
DEFAULT_COMPARISON = {"scalar": "subtraction", "series": "euclidean", "envelope": "env_dis"}
# Names in the thesis that don't follow its own pattern.
ALIASES = {"no_ldtw_no5": "no_first5_deavg_ldtw5", "no_ldtw_5percent": "no_ldtw5"}
LARGEST_PARAMETER = 4096  # A parameter is often a length, and every candidate gets a series of it.


class WholeMeasure(NamedTuple):
    """A measure that is registered under its whole name: one `column` of a `group`."""

    group: Group
    column: int


@lru_cache(maxsize=4096)
def find_measure(name: str) -> WholeMeasure | Compared:
    """The measure called `name`. The error for an unknown one suggests the nearest name."""
    if not isinstance(name, str):
        raise InputError(f"a measure is given by its name, such as 'no_len_ratio', not {name!r}")
    try:
        return _measure(name.lower())
    except InputError as error:
        nearest = _nearest_measure(name.lower())
        advice = f"did you mean {nearest!r}?" if nearest else "`gemdb measures` lists the names"
        raise InputError(f"unknown measure {name!r}: {error.reason}; {advice}") from None


def find_feature(name: str) -> Feature:
    """The feature called `name`, such as `ts_deavg_paa8`."""
    try:
        feature, _, rest = _feature(name.lower())
        if rest:
            raise InputError(f"{rest[1:]!r} is not a transform")
    except InputError as error:
        raise InputError(f"unknown feature {name!r}: {error.reason}") from None
    return feature


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The one of the `known` names that `word` is most likely a slip for, if any is close."""
    spelled = {name.lower(): name for name in known}
    return next((spelled[n] for n in get_close_matches(word.lower(), spelled, 1, 0.55)), None)


ON_CHANGE.append(find_measure.cache_clear)


def _measure(name: str) -> WholeMeasure | Compared:
    if name in MEASURES:
        return WholeMeasure(*MEASURES[name])
    for alias, meaning in ALIASES.items():
        name = re.sub(f"^{alias}(?=_|$)", meaning, name)
    feature, form, rest = _feature(name)
    comparison, rest = _step(rest, COMPARISONS)
    flags = rest.split("_")[1:]
    if unknown := [flag for flag in flags if flag not in ("rev", "abs")]:
        raise InputError(f"{unknown[0]!r} is not a transform or a comparison that can stand there")
    if comparison is None:
        if form not in DEFAULT_COMPARISON:
            raise InputError(f"{form} can't be compared; put nd2ts after them")
        comparison = Operation(COMPARISONS[DEFAULT_COMPARISON[form]], None)
    _check_form(comparison.component, form)
    return Compared(feature, comparison, "rev" in flags, "abs" in flags)


def _feature(name: str) -> tuple[Feature, Form, str]:
    """Read a feature from the start of a name. Return it, its form and the rest of the name."""
    base = name.partition("_")[0]
    if base not in BASES:
        raise InputError(f"it is not registered, nor made from {', '.join(BASES)}")
    form, rest = BASES[base][0], name[len(base) :]
    steps: list[Operation] = []
    while True:
        step, after = _step(rest, TRANSFORMS)
        # `env_dis` is a comparison, although `env` is a transform.
        if step is None or len(_step(rest, COMPARISONS)[1]) < len(after):
            return Feature(base, tuple(steps)), form, rest
        _check_form(step.component, form)
        if not (form == "envelope" and step.component.gives == "series"):
            form = step.component.gives
        steps.append(step)
        rest = after


def _step(text: str, table: dict[str, Component]) -> tuple[Operation | None, str]:
    """Read `_name` and its parameter from the start of `text`. Return that, and the rest."""
    for name in sorted(table, key=len, reverse=True):
        component = table[name]
        number = r"(?:(\d+(?:\.\d+)?)(?:percent)?)?" if component.default is not None else "()"
        if match := re.match(f"_{name}{number}(?=_|$)", text):
            parameter = _parameter(component, match[1]) if match[1] else component.default
            return Operation(component, parameter), text[match.end() :]
    return None, text


def _parameter(component: Component, text: str) -> float:
    value, whole = float(text), isinstance(component.default, int)
    if value > LARGEST_PARAMETER or whole and not (value >= 1 and value.is_integer()):
        kind = "a whole number from 1" if whole else "a number from 0"
        raise InputError(f"{component.name} takes {kind} to {LARGEST_PARAMETER}, not {text}")
    return int(value) if whole else value


def _check_form(component: Component, form: Form) -> None:
    if form not in component.takes:
        raise InputError(f"{component.name} takes {' or '.join(component.takes)}, not {form}")


def _nearest_measure(name: str) -> str | None:
    """Mend each word of the name; if that gives no measure, take the nearest whole name."""
    components = [c.name for table in (TRANSFORMS, COMPARISONS) for c in table.values()]
    base, *words = name.split("_")
    mended = [nearest(base, BASES) or base]
    for word in words:
        stem, number = re.findall(r"(.*?)([\d.]+(?:percent)?|)$", word)[0]
        mended.append((nearest(stem, [*components, "rev", "abs"]) or stem) + number)
    guesses = [*MEASURES, *ALIASES]
    try:
        _measure("_".join(mended).lower())
        guesses.append("_".join(mended))
    except InputError:
        guesses += [f"{b}_{c}" for b in ("ts", "no") for c in ("len", "stddev", "zcr", "ldtw5")]
    return nearest(name, guesses)
