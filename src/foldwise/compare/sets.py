"""Workflow sets: many workflows by name, and one function mapped over them."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import polars as pl
from attrs import evolve, field, frozen

from foldwise.compare.collecting import concerning
from foldwise.compare.result_set import ResultSet
from foldwise.compare.together import Run, check_some_opened, innermost, run_all
from foldwise.core.display import PrintsAsTable
from foldwise.core.errors import ArgumentError, counted, listed, suggest
from foldwise.core.frames import as_frame, is_frame
from foldwise.core.protocols import Model
from foldwise.core.space import check_closed, parameters_of, with_unique_names
from foldwise.core.values import NO_ARGS, Args
from foldwise.core.verbs import verb
from foldwise.evaluate.control import Control, ControlOptions
from foldwise.evaluate.resampling import Splits, fit_resamples
from foldwise.search.parameters import extract_parameter_set_dials, with_ranges
from foldwise.search.tuning import (
    tune_bayes,
    tune_grid,
    tune_race_anova,
    tune_search,
    tune_sim_anneal,
)
from foldwise.splits.nested import nested_cv
from foldwise.splits.split import Resamples, as_resamples
from foldwise.workflows.building import Preprocessor, add_case_weights, as_workflow
from foldwise.workflows.extracting import (
    extract_preprocessor,
    extract_spec_parsnip,
    extract_workflow,
)
from foldwise.workflows.workflow import Workflow

__all__ = [
    "WorkflowSet", "as_workflow_set", "option_add", "option_remove", "workflow_map", "workflow_set",
]  # fmt: skip

_VERBS: tuple[Any, ...] = (
    tune_grid, fit_resamples, nested_cv, tune_bayes, tune_race_anova, tune_search, tune_sim_anneal,
)  # fmt: skip
_BY_PARAMETER = ("grid", "param_info")


@frozen
class Member:
    wflow_id: str
    workflow: Workflow
    preproc: str
    options: Args = NO_ARGS


def _distinct(members: Any) -> tuple[Member, ...]:
    kept = tuple(members)
    if twice := [name for name, n in Counter(m.wflow_id for m in kept).items() if n > 1]:
        raise ArgumentError(f"More than one workflow is named {listed(twice)}. Rename them.")
    return kept


@frozen(repr=False)
class WorkflowSet(PrintsAsTable, Mapping[str, Workflow]):
    """Workflows by name. It is a mapping, so `benchmark` takes it too, and `+` joins two."""

    members: tuple[Member, ...] = field(converter=_distinct)

    def __getitem__(self, name: str) -> Workflow:
        return {member.wflow_id: member.workflow for member in self.members}[name]

    def __iter__(self) -> Iterator[str]:
        return (member.wflow_id for member in self.members)

    def __len__(self) -> int:
        return len(self.members)

    def __add__(self, other: WorkflowSet) -> WorkflowSet:
        return WorkflowSet(self.members + set_of(other, "Joining workflow sets").members)

    def check_has(self, name: str, where: str) -> None:
        if name not in self:
            raise ArgumentError(f"{where} found no workflow {name!r}. {suggest(name, self)}")

    def _display(self) -> tuple[str, pl.DataFrame]:
        rows = [
            (m.wflow_id, m.preproc, innermost(m.workflow).label, _open(m.workflow), list(m.options))
            for m in self.members
        ]
        schema: dict[str, Any] = dict.fromkeys(("wflow_id", "preproc", "model"), pl.String)
        schema |= dict.fromkeys(("tunes", "options"), pl.List(pl.String))
        return f"A set of {counted(len(self), 'workflow')}", pl.DataFrame(
            rows, schema, orient="row"
        )


def _open(workflow: Workflow) -> list[str]:
    return [parameter.name for parameter in parameters_of(with_unique_names(workflow))]


def named_items(given: object, what: str, where: str) -> list[tuple[str, Any]]:
    if not isinstance(given, Mapping) or not given or not all(isinstance(n, str) for n in given):
        raise ArgumentError(
            f'{where} needs {what} as a dict with at least one name, as in {{"name": ...}}.'
        )
    return list(given.items())


def _member(name: str, model: object, preprocessor: object, where: str) -> Member:
    if not isinstance(model, Model):
        advice = getattr(type(model), "advice_when_refused", "Call it, as in linear_reg().")
        raise ArgumentError(
            f"{where} needs {name!r} to be a workflow or a model, but got a "
            f"{type(model).__name__}. {advice}"
        )
    with concerning(None, name):
        workflow = as_workflow(model, preprocessor)
        recipe = innermost(workflow).recipe
    plain = not recipe.steps if preprocessor is None else isinstance(preprocessor, str)
    return Member(name, workflow, "formula" if plain else "recipe")


def set_of(workflows: object, where: str) -> WorkflowSet:
    if isinstance(workflows, WorkflowSet):
        return workflows
    named = named_items(workflows, "workflows", where)
    return WorkflowSet(_member(name, model, None, where) for name, model in named)


def workflow_set(
    preproc: Mapping[str, Preprocessor],
    models: Mapping[str, Model],
    cross: bool = True,
    *,
    case_weights: str | None = None,
) -> WorkflowSet:
    """Every recipe or formula with every model, named `<preproc>_<model>`.

    With `cross=False` they are paired in order, and a single one goes with each of the others.
    `case_weights` names a column for `add_case_weights`.

    >>> list(workflow_set({"wt": "mpg ~ wt", "all": "mpg ~ ."}, {"lm": linear_reg()}))
    ['wt_lm', 'all_lm']
    """
    where = "workflow_set()"
    recipes, specs = (
        named_items(preproc, "`preproc`", where),
        named_items(models, "`models`", where),
    )
    crossed = cross or 1 in (len(recipes), len(specs))
    if not crossed and len(recipes) != len(specs):
        raise ArgumentError(
            f"{where} pairs them in order with cross=False, but got {len(recipes)} in `preproc` "
            f"and {len(specs)} in `models`."
        )
    pairs = itertools.product(recipes, specs) if crossed else zip(recipes, specs, strict=True)
    members = [_member(f"{a}_{b}", spec, rec, where) for (a, rec), (b, spec) in pairs]
    if case_weights is not None:
        members = [evolve(m, workflow=add_case_weights(m.workflow, case_weights)) for m in members]
    return WorkflowSet(members)


def as_workflow_set(workflows: Mapping[str, Model] | None = None, /, **more: Model) -> WorkflowSet:
    """A set of ready-made workflows, given as a dict or by keyword.

    >>> list(as_workflow_set(lm=workflow("mpg ~ wt", linear_reg())))
    ['lm']
    """
    where = "as_workflow_set()"
    if workflows is not None and more:
        return set_of(workflows, where) + set_of(more, where)
    return set_of(more or workflows, where)


@verb(WorkflowSet)
def option_add(
    x: WorkflowSet, /, *, id: str | list[str] | None = None, **options: Any
) -> WorkflowSet:
    """Give some workflows, or all, arguments of their own, which win over `workflow_map`'s.

    >>> workflows = workflow_set({"wt": "mpg ~ wt"}, {"knn": nearest_neighbor(neighbors=tune())})
    >>> workflows = workflows >> option_add(id="wt_knn", grid={"neighbors": [3, 9]})
    """
    ids = list(x) if id is None else [id] if isinstance(id, str) else id
    for name in ids:
        x.check_has(name, "option_add()")
    if "resamples" in options:
        raise ArgumentError("A set runs on one list of splits: give workflow_map() `resamples`.")
    return WorkflowSet(
        evolve(m, options=m.options | options) if m.wflow_id in ids else m for m in x.members
    )


@verb(WorkflowSet)
def option_remove(x: WorkflowSet, *names: str) -> WorkflowSet:
    """Take these arguments of `option_add` from every workflow.

    >>> workflows = workflow_set({"wt": "mpg ~ wt"}, {"knn": nearest_neighbor(neighbors=tune())})
    >>> workflows >> option_add(grid=5) >> option_remove("grid") == workflows
    True
    """
    return WorkflowSet(evolve(m, options=m.options.without(*names)) for m in x.members)


def _extracting(extract: Any, part: Callable[[Workflow], Any]) -> None:
    """Let an `extract_*` verb take a set, or its results, and the `id` of a workflow."""
    where = f"{extract.__name__}()"

    def of_set(x: WorkflowSet, id: str) -> Any:
        x.check_has(id, where)
        return part(x[id])

    def of_results(x: ResultSet, id: str, *, task: str | None = None) -> Any:
        return part(x.result_of(id, task, where).sourced(where).workflow)

    extract.register(WorkflowSet)(of_set)
    extract.register(ResultSet)(of_results)


_extracting(extract_workflow, lambda workflow: workflow)
for _verb in (extract_parameter_set_dials, extract_preprocessor, extract_spec_parsnip):
    _extracting(_verb, _verb)


@verb(WorkflowSet)
def workflow_map(
    x: WorkflowSet,
    /,
    fn: str | Callable[..., Any] = "tune_grid",
    *,
    resamples: Splits,
    verbose: bool = False,
    **options: Any,
) -> ResultSet:
    """Run `fn`, a resampling verb or its name, on every workflow with the same splits and options.

    A workflow with nothing to tune gets `fit_resamples`. Of a `grid` or a `param_info` that names
    parameters, each workflow takes its own. Under `tune_grid` and `fit_resamples`, workflows share
    their equal leading steps. One that fails is rows in `collect_notes`, and the others go on.
    `verbose=True` shows progress.

    >>> models = {"lm": linear_reg(), "knn": nearest_neighbor(neighbors=tune())}
    >>> results = workflow_set({"wt": "mpg ~ wt"}, models) >> workflow_map(
    ...     "tune_grid", resamples=vfold_cv(datasets.mtcars(), v=4), grid=3, metrics=rmse
    ... )
    >>> collect_metrics(results)["wflow_id"].to_list()
    ['wt_lm', 'wt_knn', 'wt_knn', 'wt_knn']
    """
    verbs = {known.__name__: known for known in _VERBS}
    if isinstance(fn, str) and fn not in verbs:
        raise ArgumentError(f"workflow_map() has no function {fn!r}. {suggest(fn, verbs)}")
    function = verbs[fn] if isinstance(fn, str) else fn
    splits = as_resamples(resamples, "workflow_map()")
    tuned = [name for workflow in x.values() for name in _open(workflow)]
    for option in _BY_PARAMETER:
        if unknown := [name for name in _names_in(options.get(option)) if name not in tuned]:
            raise ArgumentError(
                f"`{option}` has {listed(unknown)}, but no workflow has that marked tune(). "
                + suggest(unknown[0], dict.fromkeys(tuned))
            )
    if verbose:
        options.setdefault("progress", True)
    runs = [_prepared(member, function, splits, options) for member in x.members]
    check_some_opened(runs)
    return run_all(runs)


def _names_in(grid: Any) -> list[str]:
    names = as_frame(grid).columns if is_frame(grid) else grid if isinstance(grid, Mapping) else ()
    return [name for name in names if not name.startswith(".")]


def _own_part(grid: Any, parameters: list[str]) -> Any:
    own = [name for name in _names_in(grid) if name in parameters]
    if isinstance(grid, Mapping):
        return {name: grid[name] for name in own}
    return as_frame(grid)[own] if own else grid


def _prepared(member: Member, fn: Any, splits: Resamples, shared: Mapping[str, Any]) -> Run:
    workflow, parameters = member.workflow, _open(member.workflow)
    own = {name: _own_part(shared[name], parameters) for name in _BY_PARAMETER if name in shared}
    options = {**shared, **own, **member.options}
    with concerning(None, member.wflow_id):
        if fn in _VERBS:
            fn(splits, **options)  # Without its subject, a verb only checks its arguments.
        if fn is fit_resamples:
            check_closed(workflow, "fit_resamples()")
        if "preprocessor" in options:
            raise ArgumentError("workflow_map() takes recipes and formulas from the set.")
        workflow = with_ranges(workflow, options.pop("param_info", None))
    keywords = {n: value for n, value in options.items() if n in ControlOptions.__annotations__}
    run = Run(None, member.wflow_id, workflow, member.preproc)
    run.open(splits, options.get("metrics"), Control(**keywords), "workflow_map()")
    if fn in (tune_grid, fit_resamples) or not parameters:
        run.propose(options.get("grid", 10))
    else:
        run.search = functools.partial(fn, workflow, splits, **options)
    return run
