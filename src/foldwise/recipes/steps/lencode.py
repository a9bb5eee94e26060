"""Target encoding, cross-fitted on the training rows."""

from typing import Annotated, Any

import numpy as np

from foldwise.core.checks import NonNegative, Within
from foldwise.core.encoding import as_nominal
from foldwise.core.errors import DataError
from foldwise.core.rows import Rows
from foldwise.core.tuning import Tune
from foldwise.core.values import Floats, Ints, read_only
from foldwise.recipes.learned import Derived, check_room
from foldwise.recipes.lookup import Lookup, looked_up
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training
from foldwise.splits.internal import Folds, internal_splits

__all__ = ["step_lencode"]


class _Outcome:
    """Some rows' targets, as (targets, rows), measured from their weighted mean: the prior."""

    def __init__(self, targets: Floats, weights: Floats | None) -> None:
        self.weights = weights
        total = targets.shape[1] if weights is None else weights.sum()
        self.prior = (targets if weights is None else targets * weights).sum(axis=1) / (total or 1)
        centred = targets - self.prior[:, None]
        self.weighted = centred if weights is None else centred * weights
        self.squares = np.einsum("ij,ij->", self.weighted, centred)
        self.count = total if weights is None else np.count_nonzero(weights)

    def means(self, codes: Ints, size: int, smooth: float | None) -> Floats:
        """Each level's mean of each target, drawn towards the prior by `smooth` rows of it."""
        sizes = np.bincount(codes, self.weights, size).astype(np.float64)
        sums = np.array([np.bincount(codes, target, size) for target in self.weighted], np.float64)
        shrunk = sizes + (self._smoothing(sizes, sums) if smooth is None else smooth)
        return np.asarray(self.prior[:, None] + sums / np.where(sizes > 0, shrunk, np.inf))

    def _smoothing(self, sizes: Floats, sums: Floats) -> float:
        """The variance within levels over that between them, from a one-way analysis of variance.

        This is the shrinkage of a random-effects model: total when the levels explain nothing.
        """
        seen = sizes > 0
        levels, total = np.count_nonzero(seen), sizes.sum()
        if levels < 2 or self.count <= levels:
            return np.inf
        explained = (sums[:, seen] ** 2 / sizes[seen]).sum()
        within = max(self.squares - explained, 0) / (self.count - levels)
        between = (explained - (levels - 1) * within) / (total - sizes @ sizes / total)
        return float(within / between) if between > 0 else np.inf


def _targets(train: Training, name: str) -> tuple[list[str], Floats, Floats | None]:
    """The suffix and the values of each target, and weights that leave missing outcomes out."""
    levels, targets = train.targets(name)
    gaps, weights = train.table.missing(name), train.rows.weights
    if gaps.any():
        targets = np.where(gaps, 0, targets)
        weights = np.where(gaps, 0.0, 1.0 if weights is None else weights)
    if np.isinf(targets).any():
        raise DataError(f"It cannot learn from the infinite values in {name!r}.")
    if len(levels) == 2:
        task = train.rows.known_task
        event = task.event if task and task.outcomes == (name,) and task.event is not None else 1
        return [""], targets[[event]], weights
    return [f"_{level}" for level in levels] or [""], targets, weights


def _tidy_columns(lookups: dict[str, Lookup]) -> dict[str, Any]:
    rows = [(term, own.levels) for own in lookups.values() for term in own.names]
    return {
        "terms": [term for term, levels in rows for _ in range(len(levels) + 2)],
        "level": [level for _, levels in rows for level in (*levels, "..new", None)],
        "value": np.concatenate([[], *(own.values.ravel() for own in lookups.values())]),
    }


@step(smooth=Tune(0.1, 100.0, log=True, simpler="high"))
def step_lencode(
    train: Training,
    *terms: Term,
    outcome: Term | None = None,
    smooth: NonNegative | None = None,
    folds: Annotated[int, Within(2)] = 5,
) -> tuple[Derived, Rows]:
    """Replace each level by its mean outcome, drawn towards the overall mean.

    With two classes that is the share of the event (or else of the second class), and with more
    there is a column `<column>_<class>` for each. `smooth` is how many rows the overall mean counts
    for; by default it is estimated from the variance within and between the levels. Case weights
    count. Missing is a level of its own, and a level never seen gets the overall mean.

    A training row is encoded from the others of the `folds`, which respect copies, groups and time,
    so it never meets its own outcome. In time order the earliest rows get the overall mean.

    >>> data = pl.DataFrame({"x": ["a", "a", "b", "b"], "y": [1.0, 3.0, 5.0, 7.0]})
    >>> prepped = recipe("y ~ x") >> step_lencode("x", smooth=2) >> prep(data)
    >>> bake(prepped, pl.DataFrame({"x": ["a", "b", "z"]}))["x"].to_list()
    [3.0, 5.0, 4.0]
    """
    names = train.levelled(terms)
    suffixes, targets, weights = _targets(train, train.target(outcome, "outcome"))
    if not names:
        return looked_up({}, _tidy_columns({})), train.rows
    check_room(train.rows.height, len(names) * len(suffixes))
    columns = {name: as_nominal(train.table, name) for name in names}
    # The codes for unseen and missing count from the end, as in a `Lookup`.
    sizes = {name: len(column.levels) + 2 for name, column in columns.items()}
    codes = {name: column.codes % np.intp(sizes[name]) for name, column in columns.items()}

    everyone = _Outcome(targets, weights)
    encoded = {name: np.repeat(everyone.prior[:, None], train.rows.height, 1) for name in names}
    for split in internal_splits(train.rows, Folds(folds, "target encoding")):
        inside, held = split.analysis_rows, split.assessment_rows
        others = _Outcome(targets.take(inside, 1), None if weights is None else weights[inside])
        for name in names:
            means = others.means(codes[name].take(inside), sizes[name], smooth)
            encoded[name][:, held] = means.take(codes[name].take(held), 1)

    lookups = {
        name: Lookup(
            columns[name].levels,
            tuple(name + suffix for suffix in suffixes),
            read_only(everyone.means(codes[name], sizes[name], smooth)),
        )
        for name in names
    }
    learned = looked_up(lookups, _tidy_columns(lookups))
    made = (pair for name in names for pair in zip(lookups[name].names, encoded[name], strict=True))
    return learned, train.rows.with_table(learned.placed(train.table, made))
