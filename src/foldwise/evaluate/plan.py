"""The plan: candidates as a prefix tree, so that each shared stage runs once a split. Pure."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

from attrs import frozen

from foldwise.core.protocols import Model, Predictor, Stage
from foldwise.core.rows import Rows
from foldwise.recipes.prepped import Lessons
from foldwise.workflows.workflow import Workflow


@frozen(eq=False)
class Fit:
    """One model, and the numbered candidates that differ only in what comes after it."""

    model: Model
    candidates: tuple[tuple[int, Workflow], ...]


Family = tuple[Fit, ...]


@frozen(eq=False)
class Branch:
    """A stage, the stages that follow it, and the families of models that are fitted after it."""

    stage: Stage
    branches: tuple[Branch, ...]
    families: tuple[Family, ...]

    def walk(self) -> Iterator[Branch]:
        yield self
        for branch in self.branches:
            yield from branch.walk()

    def candidates(self) -> list[tuple[int, Workflow]]:
        families = (family for branch in self.walk() for family in branch.families)
        return [candidate for family in families for candidate in candidates_of(family)]


Plan = tuple[Branch, ...]
_Path = tuple[tuple[Stage, ...], int, Workflow]


def candidates_of(fits: Iterable[Fit]) -> list[tuple[int, Workflow]]:
    return [candidate for fit in fits for candidate in fit.candidates]


def descend[S](
    plan: Plan, start: S, advance: Callable[[Branch, S], S | None]
) -> Iterator[tuple[Family, S]]:
    """Each family, with what `advance` made of the stages before it. None gives a branch up."""
    # A stack, not recursion, so that a stage's table is freed once its last branch has left it.
    pending = [(branch, start) for branch in reversed(plan)]
    del start
    while pending:
        branch, before = pending.pop()
        if (state := advance(branch, before)) is not None:
            del before
            for family in branch.families:
                yield family, state
            pending.extend((child, state) for child in reversed(branch.branches))


def fits_of(family: Family, rows: Rows) -> Iterator[Predictor]:
    """A fit for each of the family's models, in order. Nothing is fitted until one is asked for."""
    yield from family[0].model.fit_family([fit.model for fit in family], rows)


@frozen(eq=False)
class Lead:
    """The stages at the head of a plan that learn nothing, done once for all the splits.

    `rows` have been through them, `blinded` are those without the outcome, and what is left to do
    are `families` and `branches`.
    """

    lessons: Lessons
    rows: Rows
    blinded: Rows
    families: tuple[Family, ...]
    branches: Plan

    @classmethod
    def of(cls, plan: Plan, rows: Rows) -> Lead:
        lessons = Lessons()
        families: tuple[Family, ...] = ()
        while len(plan) == 1 and not families and plan[0].stage.learns_nothing(rows):
            lessons, rows = lessons.learn(plan[0].stage, rows)
            families, plan = plan[0].families, plan[0].branches
        return cls(lessons, rows, rows.blinded(), families, plan)


def make_plan(candidates: Mapping[int, Workflow], rows: Rows) -> Plan:
    """Arrange complete workflows, by number, for rows with these columns."""
    known: dict[Hashable, tuple[Stage, ...]] = {}
    paths = []
    for number, workflow in candidates.items():
        key = workflow.recipe, workflow.model.needs()
        if key not in known:
            known[key] = workflow.stages(workflow.roles_within(rows))
        paths.append((known[key], number, workflow))
    return _branches(paths, 0)


def _branches(paths: Iterable[_Path], depth: int) -> Plan:
    by_stage: dict[Stage, list[_Path]] = {}
    for path in paths:
        by_stage.setdefault(path[0][depth], []).append(path)
    return tuple(
        Branch(
            stage,
            _branches((path for path in through if len(path[0]) > depth + 1), depth + 1),
            _families(path for path in through if len(path[0]) == depth + 1),
        )
        for stage, through in by_stage.items()
    )


def _families(paths: Iterable[_Path]) -> tuple[Family, ...]:
    grouped: dict[Hashable, dict[Model, list[tuple[int, Workflow]]]] = {}
    for _, number, workflow in paths:
        family = grouped.setdefault(workflow.model.family(), {})
        family.setdefault(workflow.model, []).append((number, workflow))
    return tuple(
        tuple(Fit(model, tuple(candidates)) for model, candidates in family.items())
        for family in grouped.values()
    )
