"""The space that a search moves in: parameters by name, with their ranges."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl
from attrs import evolve, frozen

from foldwise.core.display import PrintsAsTable, brief, shown_value
from foldwise.core.errors import ArgumentError, SpecError, counted, listed, suggest
from foldwise.core.frames import FrameLike, as_frame, series_of
from foldwise.core.space import parameters_of, value_at, with_unique_names, with_values
from foldwise.core.tuning import Parameter, Spec, Tune
from foldwise.core.values import Args
from foldwise.core.verbs import Subject, Subjects, verb
from foldwise.models.spec import ModelSpec

__all__ = [
    "Space", "extract_parameter_dials", "extract_parameter_set_dials", "finalize", "tunable",
    "tuning_space", "update",
]  # fmt: skip

Ranges = Mapping[str, Any]


@frozen(repr=False)
class Space(PrintsAsTable, Mapping[str, Tune]):
    """Parameters by name, each with its range. A choice comes before those of its branches.

    `shared` names those of which one fit answers many values.

    >>> space = extract_parameter_set_dials({"x": tune(0.0, 2.0), "y": tune(["a", "b"])})
    >>> space["x"].high, dict(space.at([0.5, 0.9]))
    (2.0, {'x': 1.0, 'y': 'b'})
    """

    parameters: tuple[Parameter, ...]
    shared: frozenset[str] = frozenset()

    @functools.cached_property
    def _ranges(self) -> dict[str, Tune]:
        return {parameter.name: parameter.range for parameter in self.parameters}

    def __getitem__(self, name: str) -> Tune:
        return self._ranges[name]

    def __iter__(self) -> Iterator[str]:
        return (parameter.name for parameter in self.parameters)

    def __len__(self) -> int:
        return len(self.parameters)

    def active(self, values: Mapping[str, Any]) -> Args:
        """The values that matter, without those of branches not taken."""
        return Args({p.name: values[p.name] for p in self.parameters if p.is_active(values)})

    def at(self, positions: Iterable[float]) -> Args:
        """The candidate at a point of the unit cube."""
        pairs = zip(self.parameters, positions, strict=True)
        return self.active({p.name: value_at(p, float(position)) for p, position in pairs})

    def record(self, item: object) -> Mapping[str, Any]:
        """One candidate of a list that a user wrote."""
        if not isinstance(item, Mapping):
            raise ArgumentError(
                f"A list of candidates holds dicts with the keys {listed(self)}, but got "
                f"{brief(item)}."
            )
        return item

    def frame(self, candidates: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
        return pl.DataFrame([series_of(name, [c.get(name) for c in candidates]) for name in self])

    def _display(self) -> tuple[str, pl.DataFrame]:
        return f"{counted(len(self), 'parameter')} to tune", _described(self.parameters)


def _described(parameters: Sequence[Parameter]) -> pl.DataFrame:
    rows = [
        (p.name, p.owner, p.range.low, p.range.high, p.range.log, values, p.range.simpler)
        for p in parameters
        for values in [p.range.values and [shown_value(value) for value in p.range.values]]
    ]
    schema: dict[str, Any] = {
        "name": str,
        "component": str,
        "low": float,
        "high": float,
        "log": bool,
    }
    schema |= {"values": pl.List(pl.String), "simpler": str}
    return pl.DataFrame(rows, schema, orient="row")


def _is_space(value: object) -> bool:
    ranges = isinstance(value, Mapping) and all(isinstance(v, Tune) for v in value.values())
    return ranges or isinstance(value, Spec)


def as_space(value: Spec | Mapping[str, Tune]) -> Space:
    if isinstance(value, Space):
        return value
    if isinstance(value, Spec):
        return Space(parameters_of(with_unique_names(value)))
    return Space(
        tuple(Parameter(n, "the space", evolve(span, id=None)) for n, span in value.items())
    )


SPACE: Subject[Spec | Mapping[str, Tune], Space] = Subject(
    "a workflow, a recipe, a model, or a dict of tune() ranges", _is_space, as_space
)


def ends_of(parameters: Iterable[Parameter], which: int) -> dict[str, Any]:
    """The first (0) or the last (-1) value of each range that has any."""
    return {p.name: p.range.ends()[which] for p in parameters if p.range.ends()}


def with_ranges[S: Spec](spec: S, ranges: Ranges | None) -> S:
    """Give some of a specification's parameters other ranges, as `param_info` does."""
    if not ranges:
        return spec
    named = with_unique_names(spec)
    known = {parameter.name: parameter.range for parameter in parameters_of(named)}
    _check_ranges(ranges, known, "`param_info`")
    return with_values(named, {n: evolve(span, id=known[n].id) for n, span in ranges.items()})


def _check_ranges(ranges: Ranges, known: Mapping[str, Tune], where: str) -> None:
    for name, span in ranges.items():
        if name not in known:
            raise ArgumentError(
                f"{where} has {name!r}, but nothing is marked tune() under that name. "
                + suggest(name, known)
            )
        if not isinstance(span, Tune):
            raise ArgumentError(
                f"{where} needs a range for {name!r}, such as tune(1, 10) or tune([...]), but got "
                f"{brief(span)}."
            )


@Subjects[Spec | Mapping[str, Any]]()
@verb(SPACE)
def extract_parameter_set_dials(x: Space) -> Space:
    """The parameters that are marked `tune()`, with their ranges.

    >>> extract_parameter_set_dials(nearest_neighbor(neighbors=tune(1, 9)))["neighbors"]
    tune(1, 9)
    """
    return x


@verb(SPACE)
def extract_parameter_dials(x: Space, parameter: str) -> Tune:
    """The range of one parameter that is marked `tune()`.

    >>> extract_parameter_dials(nearest_neighbor(neighbors=tune(1, 9)), "neighbors")
    tune(1, 9)
    """
    _check_ranges({parameter: Tune()}, x, "extract_parameter_dials()")
    return x[parameter]


@verb(Space)
def update(x: Space, /, **ranges: Any) -> Space:
    """A parameter set with other ranges for some parameters, for `param_info=` or a grid.

    >>> parameters = extract_parameter_set_dials(nearest_neighbor(neighbors=tune()))
    >>> (parameters >> update(neighbors=tune(3, 30)))["neighbors"]
    tune(3, 30)
    """
    _check_ranges(ranges, x, "update()")

    def updated(parameter: Parameter) -> Parameter:
        old, new = parameter.range, ranges.get(parameter.name, parameter.range)
        # tune(0, 1) for a share means any number between them, as it does in place.
        whole = False if old.low is not None and not old.whole else None
        return evolve(parameter, range=evolve(new, id=old.id).completed_by(old, whole))

    return Space(tuple(map(updated, x.parameters)))


@verb(SPACE)
def finalize(x: Space, predictors: FrameLike) -> Space:
    """End the ranges that go up to the number of predictors at the number of these columns.

    Tuners do that themselves, after the recipe. It is for making a grid outside one.

    >>> finalize(rand_forest(mtry=tune()), datasets.mtcars().drop("mpg"))["mtry"]
    tune(1, 10)
    """
    width = as_frame(predictors, "finalize()").width
    unbounded = {n: span for n, span in x.items() if span.low is not None and span.high is None}
    return update(x, **{name: evolve(span, high=width) for name, span in unbounded.items()})


@verb(ModelSpec)
def tunable(x: ModelSpec) -> pl.DataFrame:
    """The arguments of a model that have a default range, as a frame.

    A null `high` stands for the number of predictors.

    >>> tunable(nearest_neighbor())["name"].to_list()
    ['neighbors', 'weight_func', 'dist_power']
    """
    ranges = {**x.kind.tunables.ranges, **x.definition.ranges}
    return _described([Parameter(name, x.label, span) for name, span in ranges.items()])


@verb(ModelSpec)
def tuning_space(x: ModelSpec) -> ModelSpec:
    """Mark the arguments worth tuning with `tune()`, but for those that are set already.

    >>> tuning_space(linear_reg(engine="glmnet"))
    linear_reg(penalty=tune(), mixture=tune(), engine='glmnet')
    """
    marked = x
    for name in x.kind.space:
        if name not in x.args:
            marked = evolve(marked, args=marked.args | {name: Tune()})
    try:
        with_values(marked, ends_of(parameters_of(marked), 0)).check()
    except SpecError as error:
        raise SpecError(f"tuning_space() cannot tune the {x.engine!r} engine. {error}") from None
    return marked
