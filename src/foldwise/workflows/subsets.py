"""A workflow on a subset of its original predictors: what feature selection scores and returns."""

from collections.abc import Iterable
from typing import Any

import polars as pl
from attrs import asdict, evolve, frozen

from foldwise.core.protocols import Learned, Model
from foldwise.core.rows import Rows
from foldwise.recipes.learned import Removed
from foldwise.recipes.recipe import Recipe
from foldwise.recipes.selectors import Selector, Term, as_selector
from foldwise.recipes.step import Step
from foldwise.workflows.workflow import Workflow

# The column of a result, and of `select_best`'s row, that lists a subset.
FEATURES = "features"


@frozen(repr=False)
class _Sparing(Step):
    """A step that does without the columns that are gone, and without what was made from them."""

    def learn(self, rows: Rows) -> tuple[Learned, Rows]:
        known = set(rows.table.columns)
        terms = [self._spare(None, term, known) for term in self.terms]
        args = {name: self._spare(name, value, known) for name, value in self.args.items()}
        terms = [term for term in terms if term is not _GONE]
        args = {name: value for name, value in args.items() if value is not _GONE}
        if (self.terms or self.args) and not terms and not args:
            return Removed(()), rows
        return Step(self.verb, tuple(terms), args, self.given_id, self.number).learn(rows)

    def _spare(self, name: str | None, value: Any, known: set[str]) -> Any:
        if isinstance(value, pl.Expr) and not isinstance(value, pl.selectors.Selector):
            if not known.issuperset(value.meta.root_names()):
                return _GONE
            known.add(name or value.meta.output_name(raise_if_undetermined=False) or "")
        elif self.operation == "rename":
            return value if value in known else _GONE
        elif value is not None and self._takes_columns(name):
            return as_selector(value).lenient()
        return value

    def _takes_columns(self, name: str | None) -> bool:
        parameters = self.verb.tunables.parameters.values()
        wanted = (p for p in parameters if (p.name == name if name else p.kind is p.VAR_POSITIONAL))
        return any(p.annotation in (Term, Term | None, Selector) for p in wanted)


_GONE: Any = object()


def on_subset(workflow: Workflow, names: Iterable[str]) -> Workflow:
    """The workflow as if these were the only predictors in the data."""
    kept, recipe = tuple(names), workflow.recipe
    if recipe == Recipe() and workflow.model.members():
        inside = workflow.model.map_members(lambda member: _member_on_subset(member, kept))
        return evolve(workflow, given_model=inside)
    spared: Workflow = _spared(workflow)
    return evolve(spared, recipe=evolve(spared.recipe, kept=kept))


def _member_on_subset(member: Model, kept: tuple[str, ...]) -> Workflow:
    return on_subset(member if isinstance(member, Workflow) else Workflow(given_model=member), kept)


def _spared(model: Model) -> Any:
    model = model.map_members(_spared)
    if not isinstance(model, Workflow):
        return model
    steps = tuple(
        _Sparing(**asdict(step, recurse=False)) if isinstance(step, Step) else step
        for step in model.recipe.steps
    )
    return evolve(model, recipe=evolve(model.recipe, steps=steps))
