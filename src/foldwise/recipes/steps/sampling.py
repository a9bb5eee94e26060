"""Steps that drop or add training rows. New data passes through them untouched."""

import functools

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.checks import Count, Positive
from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, DataError, SpecError, counted
from foldwise.core.protocols import Learned
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Floats, Ints
from foldwise.recipes.expressions import Inputs
from foldwise.recipes.learned import check_room, terms_frame, unnamed
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_downsample", "step_filter", "step_naomit", "step_smote", "step_upsample"]


@frozen(eq=False)
class TrainingOnly(Learned):
    terms: tuple[str, ...]

    def apply(self, table: Table) -> Table:
        return table

    def tidy(self) -> pl.DataFrame:
        return terms_frame(self.terms)


Sampled = tuple[TrainingOnly, Rows]


def _check_conditions(*conditions: object) -> None:
    if not conditions or not all(isinstance(one, pl.Expr | Tune) for one in conditions):
        raise ArgumentError(
            'step_filter() needs polars expressions, as in pl.col("x") > 0, but got '
            f"{brief(conditions)}."
        )


@step(skip=True, check=_check_conditions)
def step_filter(train: Training, *conditions: pl.Expr) -> Sampled:
    """Keep the training rows that meet every condition. A missing answer drops the row.

    Conditions see only training rows, so they may use aggregates and the outcome.

    >>> prepped = recipe("mpg ~ hp") >> step_filter(pl.col("hp") > 200) >> prep(datasets.mtcars())
    >>> bake(prepped, None).height, bake(prepped, datasets.mtcars()).height
    (7, 32)
    """
    keep = np.ones(train.rows.height, bool)
    for condition in conditions:
        answers = Inputs.of(condition, train.table).frame(train.table).select(condition)
        if answers.dtypes != [pl.Boolean] or answers.height not in (1, len(keep)):
            raise SpecError(f"It needs True or False for each row, but got {brief(condition)}.")
        keep &= unnamed(answers.to_series()).fill_null(False).to_numpy()
    return TrainingOnly(tuple(map(str, conditions))), train.rows.take(np.flatnonzero(keep))


@step(skip=True)
def step_naomit(train: Training, *terms: Term) -> Sampled:
    """Drop the training rows in which any of these columns is missing.

    New rows are all kept, so a model that cannot take missing values still needs them imputed.

    >>> data = pl.DataFrame({"x": [1, None, 3]})
    >>> (recipe("~ x") >> step_naomit("x") >> prep(data) >> bake(None))["x"].to_list()
    [1, 3]
    """
    names = train.select(terms, outcome=True)
    none = np.zeros(train.rows.height, bool)
    gaps = functools.reduce(np.logical_or, map(train.table.missing, names), none)
    return TrainingOnly(names), train.rows.take(np.flatnonzero(~gaps)) if gaps.any() else train.rows


def _members(train: Training, column: Term | None) -> tuple[str, dict[str, Ints]]:
    """The class column, and the rows of each class that has any."""
    name = train.target(column, "column")
    classes = train.classes(name)
    members = {level: np.flatnonzero(classes.codes == i) for i, level in enumerate(classes.levels)}
    return name, {level: rows for level, rows in members.items() if len(rows)}


def _share(count: int, ratio: float) -> int:
    """Rounded down, but 0.29 of 100 is 29."""
    return int(round(count * ratio, 6))


def _shortfalls(train: Training, members: dict[str, Ints], ratio: float) -> dict[str, int]:
    wanted = _share(max(map(len, members.values()), default=0), ratio)
    check_room(wanted * len(members), len(train.table.columns))
    return {level: wanted - len(rows) for level, rows in members.items() if len(rows) < wanted}


def _with_copies(train: Training, copies: list[Ints]) -> Rows:
    return train.rows.take(np.concatenate([np.arange(train.rows.height), *copies]))


@step(skip=True, over_ratio=Tune(0.8, 1.2, simpler="low"))
def step_upsample(
    train: Training, column: Term | None = None, *, over_ratio: Positive = 1
) -> Sampled:
    """Copy random training rows until each class has `over_ratio` times the rows of the largest.

    The classes are the outcome's, unless a `column` is named. Every row is kept, and internal
    splits keep a row and its copies on one side.

    >>> data = pl.DataFrame({"x": [1, 2, 3], "y": ["a", "a", "b"]})
    >>> (recipe("y ~ x") >> step_upsample() >> prep(data) >> bake(None))["x"].to_list()
    [1, 2, 3, 3]
    """
    name, members = _members(train, column)
    rng, lacking = train.rng(), _shortfalls(train, members, over_ratio)
    copies = [rng.choice(members[level], count) for level, count in lacking.items()]
    return TrainingOnly((name,)), _with_copies(train, copies)


@step(skip=True, under_ratio=Tune(0.8, 1.2, simpler="high"))
def step_downsample(
    train: Training, column: Term | None = None, *, under_ratio: Positive = 1
) -> Sampled:
    """Drop random training rows until no class has over `under_ratio` times those of the smallest.

    The classes are the outcome's, unless a `column` is named. The rows left stay in order.

    >>> data = pl.DataFrame({"x": [1, 2, 3], "y": ["a", "a", "b"]})
    >>> (recipe("y ~ x") >> step_downsample() >> prep(data) >> bake(None))["y"].to_list()
    ['a', 'b']
    """
    name, members = _members(train, column)
    allowed = max(_share(min(map(len, members.values()), default=0), under_ratio), 1)
    rng, keep = train.rng(), np.ones(train.rows.height, bool)
    for rows in members.values():
        keep[rng.permutation(rows)[allowed:]] = False
    return TrainingOnly((name,)), train.rows.take(np.flatnonzero(keep))


def _pairs(
    x: Floats, rows: Ints, count: int, neighbors: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Parents, used as evenly as possible, and for each one of its nearest neighbours."""
    from sklearn.neighbors import NearestNeighbors

    neighbors = min(neighbors, len(rows) - 1)
    # Centred, because the fast way to find distances loses digits far from the origin.
    points = x[rows] - x[rows].mean(axis=0)
    nearest = NearestNeighbors(n_neighbors=neighbors).fit(points).kneighbors(return_distance=False)
    parents = np.resize(rng.permutation(len(rows)), count)
    return rows[parents], rows[nearest[parents, rng.integers(neighbors, size=count)]]


@step(
    skip=True,
    over_ratio=Tune(0.8, 1.2, simpler="low"),
    neighbors=Tune(1, 10, whole=True, simpler="low"),
)
def step_smote(
    train: Training,
    column: Term | None = None,
    *,
    over_ratio: Positive = 1,
    neighbors: Count = 5,
) -> Sampled:
    """Add training rows to the smaller classes, each between a row and one of its `neighbors`.

    Predictors must be numeric and complete, and are best normalised first. A new row counts as a
    copy of its parent, and later internal splits learn from it only when they also learn from the
    neighbour.

    >>> data = pl.DataFrame({"x": [1, 2, 3, 8, 9], "y": ["a", "a", "a", "b", "b"]})
    >>> 8 <= (recipe("y ~ x") >> step_smote() >> prep(data) >> bake(None))["x"][-1] <= 9
    True
    """
    name, members = _members(train, column)
    names = train.numeric([other for other in train.rows.predictors if other != name])
    x, rng, origin = train.matrix(names, missing=False), train.rng(), train.rows.origin
    pairs = []
    for level, count in _shortfalls(train, members, over_ratio).items():
        # A row's own copies, as in a bootstrap, are not its neighbours.
        distinct = members[level][np.unique(origin[members[level]], return_index=True)[1]]
        if len(distinct) < 2 or not names:
            raise DataError(
                f"It needs predictors, and two rows of the class {level!r} to go between, but got "
                f"{counted(len(distinct), 'row')}. Use step_upsample()."
            )
        pairs.append(_pairs(x, distinct, count, neighbors, rng))
    if not pairs:
        return TrainingOnly((name,)), train.rows
    parents, partners = np.concatenate(pairs, axis=1)
    made = x[parents] + rng.random((len(parents), 1)) * (x[partners] - x[parents])
    rows = _with_copies(train, [parents])
    columns = dict(zip(names, np.concatenate([x.T, made.T], axis=1), strict=True))
    rows = rows.with_table(rows.table.replace(columns, same_types=True))
    earlier = origin if train.rows.partner is None else train.rows.partner
    return TrainingOnly((name,)), evolve(rows, partner=np.concatenate([earlier, origin[partners]]))
