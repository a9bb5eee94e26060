"""The importance of predictors to a model, learned from training rows alone."""

from collections.abc import Sequence

import numpy as np

from foldwise.core.nominal import Nominal
from foldwise.core.protocols import Predictor
from foldwise.core.rows import Rows
from foldwise.core.scoring import Scorer, Truth
from foldwise.core.seeds import generator
from foldwise.core.threads import available_threads
from foldwise.core.values import Floats
from foldwise.evaluate.listening import listening
from foldwise.metrics.classes import accuracy
from foldwise.metrics.probabilities import brier_class
from foldwise.metrics.sets import DEFAULT_METRICS, as_metric_set
from foldwise.models.setters import with_engines_for
from foldwise.splits.internal import Folds, internal_splits
from foldwise.workflows.workflow import Workflow

_TREES = 200
_FOLDS = Folds(3, "importance")
# Few held-out rows are shuffled several times over, until there are this many.
_FEWEST_SHUFFLED = 200


def forest_importance(rows: Rows, names: Sequence[str]) -> Floats:
    """Shares of the fall in impurity in extremely randomised trees. Their cuts are random, so a
    column gains little from having many values, and levels can go in as codes."""
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    columns = [
        np.where(c.codes < 0, np.nan, c.codes) if isinstance(c, Nominal) else c
        for c in map(rows.table.__getitem__, names)
    ]
    kind = ExtraTreesClassifier if rows.task.levels else ExtraTreesRegressor
    forest = kind(
        _TREES,
        max_features=1 / 3,
        min_samples_leaf=3,
        random_state=rows.seed_for("importance"),
        n_jobs=available_threads(),
    )
    forest.fit(np.column_stack(columns), rows.truth(), sample_weight=rows.weights)
    return np.asarray(forest.feature_importances_)


def shuffled_importance(workflow: Workflow, rows: Rows, names: Sequence[str]) -> Floats:
    """How much the loss on internal folds grows when each column is shuffled."""
    workflow, rises = with_engines_for(workflow, rows.task.mode.name), []
    # What these fits warn of, the fit that is scored will warn of too.
    with listening([]):
        for split in internal_splits(workflow.informed(rows), _FOLDS):
            training = rows.for_training(split.analysis_rows)
            times = -(-_FEWEST_SHUFFLED // len(split.assessment_rows))
            held = rows.take(np.tile(split.assessment_rows, times))
            rises.append(_rises(workflow.fit_rows(training), training, held, names))
    return np.asarray(np.nan_to_num(rises).mean(axis=0))


def _rises(fitted: Predictor, training: Rows, held: Rows, names: Sequence[str]) -> Floats:
    scorer, new = _smooth_scorer(fitted, held), held.blinded()
    truth = Truth(
        fitted.scored_truth(held.truth()), held.task, held.weights, held.original, training.truth
    )
    shuffled = new.table.take(generator(training.seed_for("shuffle")).permutation(new.height))

    def loss(*changed: str) -> float:
        table = new.table.merge(shuffled.select(changed))
        predictions = fitted.predict(new.with_table(table), scorer.request)
        return float(scorer.measure.loss(scorer.score(truth, predictions[None]))[0])

    return np.asarray(np.array([loss(name) for name in names]) - loss())


def _smooth_scorer(fitted: Predictor, rows: Rows) -> Scorer:
    """Accuracy would leave most columns tied, so probabilities are scored where they come free."""
    metrics = DEFAULT_METRICS[rows.task.mode.name]
    if rows.task.levels:
        metrics = as_metric_set(brier_class if fitted.is_free("prob") else accuracy)
    return metrics.scorers(rows.task)[0]
