"""The space that a search moves in: parameters with complete ranges."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl
from attrs import evolve, frozen

from foldwise.core.display import PrintsAsTable, brief, shown_value
from foldwise.core.errors import ArgumentError, SpecError, counted, listed
from foldwise.core.frames import series_of
from foldwise.core.rows import Rows
from foldwise.core.space import parameters_of, value_at, with_unique_names, with_values
from foldwise.core.tuning import Parameter, Spec, Tune
from foldwise.core.values import Args
from foldwise.core.verbs import Subject, verb
from foldwise.evaluate.listening import listening
from foldwise.evaluate.study import Study
from foldwise.models.null import null_model
from foldwise.models.spec import ModelSpec
from foldwise.recipes.prepped import Lessons
from foldwise.workflows.workflow import Workflow

__all__ = ["Space", "extract_parameter_set_dials", "tunable", "tuning_space"]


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


def _is_open(parameter: Parameter) -> bool:
    span = parameter.range
    return span.high is None and (span.low is not None or span.ends_from is not None)


def space_of(study: Study) -> Space:
    """The study's parameters. A range that ends at the number of predictors, as `mtry` does, takes
    that number from the first split's analysis rows, after the recipe."""
    parameters = study.parameters
    if not any(map(_is_open, parameters)):
        return Space(parameters)
    rows = study.job.training(0)
    return Space(
        tuple(
            evolve(p, range=_closed_range(study.workflow, p, rows)) if _is_open(p) else p
            for p in parameters
        )
    )


def with_sharing(space: Space, workflow: Workflow) -> Space:
    """Mark the parameters whose values would be one family of the plan, and so cost one fit."""
    lowest = {p.name: p.range.ends()[0] for p in space.parameters if p.range.ends()}

    def work(parameter: Parameter, value: Any) -> Any:
        values = lowest | dict(parameter.when) | {parameter.name: value}
        closed = with_values(workflow, values, searching=True)
        model = closed.model
        refitted = isinstance(model, ModelSpec) and parameter.argument in model.definition.refits
        return closed.recipe, model if refitted else model.family()

    shared = [
        p.name
        for p in space.parameters
        if p.range.ends() and all(work(p, end) == work(p, lowest[p.name]) for end in p.range.ends())
    ]
    return evolve(space, shared=frozenset(shared))


def _closed_range(workflow: Workflow, wanted: Parameter, rows: Rows) -> Tune:
    """The range for the rows at the model, with every other parameter at its upper end."""
    values = {p.name: p.range.ends()[-1] for p in parameters_of(workflow) if p.range.ends()}
    closed = with_values(workflow, values | dict(wanted.when))
    if wanted.part == "pre":
        closed = _before_step(closed, wanted.owner)
    with listening([]):
        _, ready = Lessons().learn_all(closed.stages(closed.roles_within(rows)), rows)
    span = wanted.range
    if span.ends_from is None:
        return evolve(span, high=max(len(ready.predictors), int(span.low or 1)))
    low, high = span.ends_from(ready)
    return evolve(span, low=low, high=high)


def _before_step(workflow: Workflow, owner: str) -> Workflow:
    steps = workflow.recipe.steps
    at = next((i for i, step in enumerate(steps) if f"step_{step.operation}" == owner), len(steps))
    return Workflow(evolve(workflow.recipe, steps=steps[:at]), null_model())


@verb(SPACE)
def extract_parameter_set_dials(x: Space) -> Space:
    """The parameters that are marked `tune()`, with their ranges.

    >>> extract_parameter_set_dials(nearest_neighbor(neighbors=tune(1, 9)))["neighbors"]
    tune(1, 9)
    """
    return x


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
    space = as_space(marked)
    try:
        lowest = {p.name: p.range.ends()[0] for p in space.parameters if p.range.ends()}
        with_values(marked, lowest).check()
    except SpecError as error:
        raise SpecError(f"tuning_space() cannot tune the {x.engine!r} engine. {error}") from None
    return marked
