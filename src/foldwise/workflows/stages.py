"""The stages that a workflow puts around its recipe's steps, for the sake of its model."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve, frozen

from foldwise.core.encoding import Indicators
from foldwise.core.errors import DataError, SpecError, counted, listed
from foldwise.core.nominal import Nominal
from foldwise.core.protocols import Learned, Needs, Stage
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.recipes.intake import Roles
from foldwise.splits.internal import Holdout, internal_splits

# Below this many rows, one pass over all columns beats a pass over each.
_FEW_ROWS = 4096


@frozen
class RolesWithHoldout(Stage):
    """Sets the early-stopping rows aside before anything, even a level, is learned."""

    roles: Roles
    share: float

    @property
    def label(self) -> str:
        return "the early-stopping split"

    def learn(self, rows: Rows) -> tuple[Learned, Rows]:
        rows = self.roles.assign(rows)
        (split,) = internal_splits(rows, Holdout(self.share, "early stopping"))
        blueprint, training = self.roles.learn(rows.take(split.analysis_rows))
        held = rows.take(split.assessment_rows)
        return blueprint, evolve(training, validation=held.with_table(blueprint.apply(held.table)))


@frozen(eq=False)
class Nothing(Learned):
    def apply(self, table: Table) -> Table:
        return table


@frozen
class AnnounceNeeds(Stage):
    """Tells the next step what the model needs. Only there does the plan branch by model."""

    needs: Needs

    @property
    def label(self) -> str:
        return "the model's needs"

    def learn(self, rows: Rows) -> tuple[Learned, Rows]:
        return Nothing(), evolve(rows, needs=self.needs)


@frozen
class ModelInput(Stage):
    """Encodes nominal predictors, and refuses values that the engine cannot take.

    `originals` are the predictors' names before any step, which is how errors name them.
    """

    needs: Needs
    originals: tuple[str, ...]

    @property
    def label(self) -> str:
        return "the model's input"

    def learns_nothing(self, rows: Rows) -> bool:
        table, names = rows.table, rows.predictors
        numbers = all(isinstance(table[name], np.ndarray) for name in names)
        return (
            numbers and (rows.weights is None or self.needs.weights) and _all_finite(table, names)
        )

    def learn(self, rows: Rows) -> tuple[Learned, Rows]:
        if rows.weights is not None and not self.needs.weights:
            raise SpecError(
                "This model's engine cannot take case weights. Choose another engine, or weigh "
                "only the metrics with add_case_weights(..., fit=False)."
            )
        learned = Checked(self, rows.predictors, self._indicators(rows))
        return learned, rows.with_table(learned.apply(rows.table))

    def _indicators(self, rows: Rows) -> Indicators | None:
        if self.needs.encoding == "none":
            return None
        table = rows.table
        others = [n for n in rows.predictors if not isinstance(table.columns[n], np.ndarray)]
        if unusable := [name for name in others if table.kind(name) != "nominal"]:
            raise DataError(
                f"The model takes numbers and levels, but {listed(unusable)} holds "
                f"{table.series(unusable[0]).dtype}. Make features of it, as with step_date("
                "..., keep_original_cols=False) or step_robustify(), or remove it with step_rm()."
            )
        one_hot = self.needs.encoding == "one_hot"
        return Indicators.learn(table, others, "The model", one_hot=one_hot) if others else None

    def check(self, table: Table, names: Sequence[str]) -> None:
        if (self.needs.missing and self.needs.infinite) or _all_finite(table, names):
            return
        if not self.needs.missing:
            gaps = {name: int(table.missing(name).sum()) for name in names}
            self._refuse(gaps, "missing", "Impute them, as with step_impute_median() for numbers "
                "and step_unknown() or step_impute_mode() for levels.")  # fmt: skip
        if not self.needs.infinite:
            arrays = [name for name in names if isinstance(table[name], np.ndarray)]
            extremes = {name: int(np.isinf(table.numbers(name)).sum()) for name in arrays}
            self._refuse(extremes, "infinite", "Replace them, or give step_log() an `offset`.")

    def _refuse(self, counts: dict[str, int], what: str, cure: str) -> None:
        by_original: dict[str, int] = {}
        for name, count in counts.items():
            if count:
                original = self._original(name)
                by_original[original] = max(count, by_original.get(original, 0))
        if by_original:
            found = ", ".join(f"{name!r} ({counted(n, 'row')})" for name, n in by_original.items())
            raise DataError(f"The model cannot take the {what} values in {found}. {cure}")

    def _original(self, name: str) -> str:
        """Generated columns are named after their source: `sex_male` comes from `sex`."""
        sources = [o for o in self.originals if name == o or name.startswith((f"{o}_", f"{o}:"))]
        return max(sources, key=len, default=name)


def _all_finite(table: Table, names: Sequence[str]) -> bool:
    floats = []
    for column in map(table.columns.__getitem__, names):
        if isinstance(column, np.ndarray):
            if column.dtype.kind == "f":
                floats.append(column)
        elif column.codes.min(initial=0) < 0 if isinstance(column, Nominal) else column.has_nulls():
            return False
    if floats and table.height < _FEW_ROWS:
        return bool(np.isfinite(np.concatenate(floats)).all())
    return all(np.isfinite(column).all() for column in floats)


@frozen(eq=False)
class Checked(Learned):
    stage: ModelInput
    predictors: tuple[str, ...]
    indicators: Indicators | None

    def apply(self, table: Table) -> Table:
        self.stage.check(table, self.predictors)
        return self.indicators.apply(table) if self.indicators else table
