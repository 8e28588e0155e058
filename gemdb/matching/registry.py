"""The transforms, comparisons and measures that a pipeline can name."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from gemdb.errors import InputError

Form = Literal["scalar", "series", "envelope", "pairs"]
Function = TypeVar("Function", bound=Callable[..., Any])


class Component(NamedTuple):
    """A registered transform or comparison.

    `takes` and `gives` are the forms of its input and result. `default` is the default value of its
    parameter, or None if it has no parameter.
    """

    name: str
    description: str
    function: Callable[..., Any]
    takes: tuple[Form, ...]
    gives: Form
    default: float | None


class Group(NamedTuple):
    """A function that gives several measures at once: a matrix of candidates by `names`.

    `segments`, if set, is the only kind of candidate that it works on.
    """

    names: tuple[str, ...]
    descriptions: tuple[str, ...]
    function: Callable[[Any], Any]
    segments: str | None


# Keys are in lower case, since a pipeline file may be in any.
TRANSFORMS: dict[str, Component] = {}
COMPARISONS: dict[str, Component] = {}
MEASURES: dict[str, tuple[Group, int]] = {}

# Called after each registration, so that caches of what names mean can be cleared.
ON_CHANGE: list[Callable[[], None]] = []


def transform(
    name: str, *, gives: Form = "scalar", takes: tuple[Form, ...] = ("series",)
) -> Callable[[Function], Function]:
    """A decorator that lets pipelines use a function as the transform `name`.

    The function takes a matrix of shape (series, length). It returns a number for each row or, with
    `gives="series"`, a matrix or a list of series. `takes` lists the forms that it accepts. A
    second argument with a default is a parameter, which a number after the name sets.

    >>> @transform("energy")
    ... def energy(series):
    ...     return (series**2).mean(axis=1)
    """
    if gives not in get_args(Form):
        raise InputError(f"gives must be one of {', '.join(get_args(Form))}, not {gives!r}")
    return _registrar(TRANSFORMS, name, takes, gives, inputs=1)


def comparison(
    name: str, *, takes: tuple[Form, ...] = ("series",)
) -> Callable[[Function], Function]:
    """A decorator that lets pipelines use a function as the comparison `name`.

    The function takes two matrices with a row for each candidate: the query's series and the
    candidates'. They may differ in width. It returns a number for each row. `takes` lists the forms
    that it accepts, and a third argument with a default is a parameter.
    """
    return _registrar(COMPARISONS, name, takes, "scalar", inputs=2)


def measure(name: str) -> Callable[[Function], Function]:
    """A decorator that lets pipelines use a function as the measure `name`.

    The function takes `Candidates`, and returns a number for each of them.
    """
    _check_name(name)

    def register(function: Function) -> Function:
        return measures({name: _summary(function)})(function)

    return register


def measures(
    descriptions: Mapping[str, str], *, segments: str | None = None
) -> Callable[[Function], Function]:
    """A decorator that registers several measures that one function computes together.

    `descriptions` has the name and the meaning of each. The function takes `Candidates` and returns
    a matrix of shape (candidates, names). `segments` is as in `Group`.
    """
    for name in descriptions:
        _check_name(name)

    def register(function: Function) -> Function:
        group = Group(tuple(descriptions), tuple(descriptions.values()), function, segments)
        enter(MEASURES, {name: (group, column) for column, name in enumerate(descriptions)})
        return function

    return register


def _registrar(
    table: dict[str, Component], name: str, takes: tuple[Form, ...], gives: Form, *, inputs: int
) -> Callable[[Function], Function]:
    _check_name(name)

    def register(function: Function) -> Function:
        extra = list(inspect.signature(function).parameters.values())[inputs:]
        default = extra[0].default if extra else None
        if extra and not isinstance(default, int | float):
            raise InputError(f"{name}: give its parameter {extra[0].name!r} a number as default")
        enter(table, {name: Component(name, _summary(function), function, takes, gives, default)})
        return function

    return register


def enter(table: dict[str, Any], entries: Mapping[str, Any]) -> None:
    """Put `entries`, by name, in one of the three tables. None may replace gemdb's own."""
    for name, entry in entries.items():
        if is_built_in(table.get(name.lower())) and not is_built_in(entry):
            raise InputError(
                f"gemdb has its own {name!r}, which presets rely on; choose another name"
            )
    table.update({name.lower(): entry for name, entry in entries.items()})
    for forget in ON_CHANGE:
        forget()


def is_built_in(entry: Component | tuple[Group, int] | None) -> bool:
    """Whether `entry`, a value of one of the three tables, comes with gemdb."""
    if entry is None:
        return False
    function = entry.function if isinstance(entry, Component) else entry[0].function
    return str(getattr(function, "__module__", "")).startswith("gemdb.")


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise InputError(
            f'give a name of letters, digits and underscores, such as "energy", not {name!r}'
        )


def _summary(function: Callable[..., Any]) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0].rstrip(".")
