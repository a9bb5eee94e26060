"""Steps that keep, remove and rename columns."""

import polars as pl
from attrs import evolve, frozen

from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.frames import check_new_names
from foldwise.core.rows import Rows
from foldwise.recipes.learned import Removed, Renamed, terms_frame
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_rename", "step_rm", "step_select"]


@step()
def step_rm(train: Training, *terms: Term) -> Removed:
    """Remove columns. New data must still have them.

    >>> (recipe("mpg ~ hp + wt") >> step_rm("hp") >> prep(datasets.mtcars()) >> bake(None)).columns
    ['wt', 'mpg']
    """
    return Removed(train.select(terms))


@frozen(eq=False)
class Selected(Removed):
    kept: tuple[str, ...]

    def tidy(self) -> pl.DataFrame:
        return terms_frame(self.kept)


@step()
def step_select(train: Training, *terms: Term) -> Selected:
    """Keep only these predictors. The outcome, and columns with other roles, always stay.

    >>> (recipe("mpg ~ .") >> step_select("wt") >> prep(datasets.mtcars()) >> bake(None)).columns
    ['wt', 'mpg']
    """
    kept = dict.fromkeys(train.select(terms, outcome=True))
    return Selected(tuple(name for name in train.rows.predictors if name not in kept), tuple(kept))


def _check_names(**names: object) -> None:
    if not names or not all(isinstance(old, str) for old in names.values()):
        raise ArgumentError(f'step_rename() needs pairs such as new="old", but got {names}.')


@step(check=_check_names)
def step_rename(train: Training, /, **names: str) -> tuple[Renamed, Rows]:
    """Rename columns, written as `new="old"`. They keep their roles; the outcome keeps its name.

    >>> rec = recipe("mpg ~ hp") >> step_rename(power="hp")
    >>> (rec >> prep(datasets.mtcars()) >> bake(None)).columns
    ['power', 'mpg']
    """
    if len(train.select(list(names.values()))) < len(names):
        raise SpecError("It was given two new names for one column. Copy it with step_mutate().")
    renamed = Renamed({old: new for new, old in names.items()})
    check_new_names((), map(renamed.of, train.table.columns), "It")
    roles = {renamed.of(name): role for name, role in train.rows.roles.items()}
    return renamed, evolve(train.rows, table=renamed.apply(train.table), roles=roles)
