"""What a study adds to its ranges: the ends that come from the data, and which cost no fit."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from attrs import evolve

from foldwise.core.protocols import Model
from foldwise.core.rows import Rows
from foldwise.core.space import parameters_of, with_values
from foldwise.core.tuning import Parameter, Spec, Tune
from foldwise.evaluate.listening import listening
from foldwise.evaluate.study import Study
from foldwise.models.spec import ModelSpec
from foldwise.recipes.prepped import Lessons
from foldwise.recipes.step import Step
from foldwise.search.parameters import Space, ends_of
from foldwise.workflows.building import as_workflow
from foldwise.workflows.workflow import Workflow


def completed_space(study: Study) -> Space:
    """The study's parameters. A range that ends at the number of predictors, as `mtry` does, takes
    that number from the first split's analysis rows, as they reach its own step or model."""
    parameters = list(study.parameters)
    for i, parameter in enumerate(parameters):
        span = parameter.range
        if span.high is None and (span.low is not None or span.ends_from is not None):
            parameters[i] = evolve(parameter, range=_completed(parameter, parameters, study))
    return Space(tuple(parameters))


def _completed(wanted: Parameter, parameters: Sequence[Parameter], study: Study) -> Tune:
    """With every other parameter at its upper end. The earlier ones are complete by now."""
    others = ends_of([p for p in parameters if p is not wanted], -1)
    workflow = with_values(study.workflow, others | dict(wanted.when))
    with listening([]):
        rows = rows_reaching(workflow, wanted.name, study.job.training(0))
    span = wanted.range
    if span.ends_from is None:
        return evolve(span, high=max(len(rows.predictors), int(span.low or 1)))
    low, high = span.ends_from(rows)
    return evolve(span, low=low, high=high)


def holds(spec: object, name: str) -> bool:
    """Is the parameter of this name open in it?"""
    return isinstance(spec, Spec) and any(p.name == name for p in parameters_of(spec))


@functools.singledispatch
def rows_reaching(spec: object, name: str, rows: Rows) -> Rows:
    """What `spec` makes of its rows before they reach the owner of the parameter `name`."""
    members = spec.members() if isinstance(spec, Model) else ()
    member = next((member for member in members if holds(member, name)), None)
    return rows if member is None else rows_reaching(as_workflow(member), name, rows)


@rows_reaching.register
def _(spec: Workflow, name: str, rows: Rows) -> Rows:
    lessons = Lessons()
    for stage in spec.stages(spec.roles_within(rows)):
        if holds(stage, name):
            return rows_reaching(stage, name, rows)
        lessons, rows = lessons.learn(stage, rows)
    return rows_reaching(spec.model, name, rows)


@rows_reaching.register
def _(spec: Step, name: str, rows: Rows) -> Rows:
    for value in _flattened([*spec.terms, *spec.args.values()]):
        if holds(value, name):
            inner = as_workflow(value) if isinstance(value, Model) else value
            return rows_reaching(inner, name, rows)
    return rows


def _flattened(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flattened(value) if isinstance(value, list | tuple) else [value]


def with_sharing(space: Space, workflow: Workflow) -> Space:
    """Mark the parameters whose values would be one family of the plan, and so cost one fit."""
    lowest = ends_of(space.parameters, 0)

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
