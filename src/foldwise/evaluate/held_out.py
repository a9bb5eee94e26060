"""The held-out predictions of one candidate: beside the data, or as a confusion matrix."""

import numpy as np
import polars as pl

from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.frames import check_new_names, frame_of, positions
from foldwise.core.supervised import REGRESSION, class_series
from foldwise.core.verbs import verb
from foldwise.evaluate.averaging import averaged, held_out_predictions
from foldwise.evaluate.collecting import LAST_FIT, Parameters, collect_predictions
from foldwise.evaluate.rescoring import kept_truth
from foldwise.evaluate.result import Result
from foldwise.evaluate.selection import select_best
from foldwise.workflows.predicting import augment

__all__ = ["conf_mat_resampled"]


def _of_one_candidate(result: Result, parameters: Parameters | None, where: str) -> pl.DataFrame:
    if parameters is None and result.about.parameters:
        parameters = select_best(result)
    predictions = collect_predictions(result, parameters=parameters)
    if (count := predictions[".config"].n_unique()) > 1:
        raise ArgumentError(f"{where} needs `parameters` of one candidate, but they fit {count}.")
    return held_out_predictions(result, predictions)


@augment.register(Result)
def _augment(x: Result, *, parameters: Parameters | None = None) -> pl.DataFrame:
    data = x.sourced("augment()").job.resamples.data
    kept = averaged(x, _of_one_candidate(x, parameters, "augment()"))
    columns = kept.get_columns()[: kept.columns.index(".row")]
    if x.about.task.mode is REGRESSION:
        residuals = kept_truth(x, kept, None).values - kept[".pred"].to_numpy()
        columns.append(pl.Series(".resid", residuals, nan_to_null=True))
    check_new_names(data.columns, (column.name for column in columns), "augment()")
    if x.about.scheme == LAST_FIT:
        return frame_of([*columns, *data[positions(kept[".row"])]])
    nowhere = pl.Series(dtype=pl.UInt32).extend_constant(None, data.height)
    at = nowhere.scatter(kept[".row"], np.arange(kept.height))
    return frame_of([*(column[at] for column in columns), *data])


@verb(Result)
def conf_mat_resampled(x: Result, *, parameters: Parameters | None = None) -> pl.DataFrame:
    """The confusion matrix of the held-out rows, averaged over the splits, with a row a cell.

    Of a tuning result it takes the best candidate, or the one with `parameters`.

    >>> folds = vfold_cv(datasets.mtcars(), v=4)
    >>> counts = workflow("vs ~ wt", logistic_reg()) >> fit_resamples(folds) >> conf_mat_resampled()
    >>> counts.columns, counts["Freq"].sum()
    (['Prediction', 'Truth', 'Freq'], 8.0)
    """
    task = x.about.task
    if not task.levels:
        raise SpecError(f"conf_mat_resampled() needs classes, but this is {task.mode.name}.")
    kept = _of_one_candidate(x, parameters, "conf_mat_resampled()")
    truth, size = kept_truth(x, kept, None), len(task.levels)
    cells = task.array(task.mode.request("class"), kept) * size + truth.values
    counts = np.bincount(cells, truth.weights, minlength=size**2)
    predicted, actual = np.divmod(np.arange(size**2), size)
    return pl.DataFrame(
        [
            class_series("Prediction", predicted, task.levels),
            class_series("Truth", actual, task.levels),
            pl.Series("Freq", counts / kept.to_series(0).n_unique()),
        ]
    )
