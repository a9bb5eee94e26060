"""`optimism`: how much the scores that chose the parameters flatter them."""

from collections import Counter
from typing import Any

import polars as pl

from foldwise.compare.benchmarks import baseline_for
from foldwise.compare.result_set import settings_of, stacked
from foldwise.core.display import shown_value
from foldwise.core.errors import SpecError
from foldwise.core.verbs import verb
from foldwise.evaluate.collecting import collect_inner
from foldwise.evaluate.control import Control
from foldwise.evaluate.listening import listening
from foldwise.evaluate.resampling import resample
from foldwise.evaluate.result import Result
from foldwise.evaluate.summary import held_out_scores, over_splits, summarise

__all__ = ["optimism"]

_WHERE = "optimism()"
_CANDIDATE = ["id", ".config"]


@verb(Result)
def optimism(x: Result) -> pl.DataFrame:
    """The baseline, the best inner score and the nested score of each metric, side by side.

    `report` marks the nested score. The best inner score chose the parameters, so it flatters them,
    though it also comes from fewer training rows. `chosen` is the commonest choice, and `agreement`
    the share of the outer splits that made it.

    >>> wf = recipe("mpg ~ .") >> nearest_neighbor(neighbors=tune())
    >>> folds = vfold_cv(datasets.mtcars(), v=4)
    >>> nested = wf >> nested_cv(folds, grid={"neighbors": [1, 3, 9]}, metrics=rmse)
    >>> optimism(nested).select("score", "report").rows()
    [('baseline', False), ('best inner', False), ('nested', True)]
    """
    if not x.about.nested or x.part("inner") is None:
        raise SpecError(
            f"{_WHERE} needs a nested result, with inner scores. Run nested_cv(), or resample a "
            "workflow from auto_tune()."
        )
    keys = [".metric", *x.about.measure_labels]
    tried = collect_inner(x).unique(_CANDIDATE, keep="first", maintain_order=True)
    outer = held_out_scores(x).filter(pl.col("id").is_in(tried["id"].unique().to_list()))
    folds = outer.unique("id", keep="first", maintain_order=True)
    names = [name for name in tried.columns if name in settings_of(x)]
    # With early stopping alone, no parameter is searched and the round is the choice.
    shown = names or settings_of(x)
    (commonest, count), *_ = Counter(_settings(folds, shown)).most_common()
    chosen = ", ".join(f"{n}={v}" for n, v in zip(shown, commonest, strict=True) if v is not None)
    nested = _summary(x, keys).with_columns(chosen=pl.lit(chosen), agreement=count / folds.height)
    scores = {
        "baseline": _baseline(x, keys),
        "best inner": _inner_scores(x, _winners(tried, folds, names), keys),
        "nested": nested,
    }
    frame = stacked(
        [
            own.with_columns(score=pl.lit(score), report=score == "nested")
            for score, own in scores.items()
            if own is not None
        ]
    )
    order = pl.col(".metric").cast(pl.Enum(nested[".metric"].unique(maintain_order=True)))
    columns = [*keys, "score", "mean", "n", "std_err", "report", "chosen", "agreement"]
    return frame.sort(order, *keys[1:], maintain_order=True)[columns]


def _winners(tried: pl.DataFrame, folds: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """The inner candidates whose values the outer splits chose.

    Parameters come first among `names`, and suffice to tell candidates apart. The rest were chosen
    by a search further in, and differ from one fit to the next.
    """
    leading = (["id", *names[:count]] for count in range(len(names) + 1))
    keys = next(
        (k for k in leading if len(set(_settings(tried, k))) == tried.height), ["id", *names]
    )
    chosen = set(_settings(folds, keys))
    return tried.filter(pl.Series([setting in chosen for setting in _settings(tried, keys)]))


def _inner_scores(result: Result, candidates: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The inner means of one candidate for each outer split, summarised over those splits."""
    means = collect_inner(result, summarize=True)
    means = means.join(candidates, _CANDIDATE, "semi", maintain_order="left")
    means = means.filter(pl.col(".metric").is_in([m.name for m in result.about.measures]))
    measures = means[[key for key in keys if key in means.columns]]
    scores = measures.hstack([means["mean"].alias(".estimate")])
    first, summary = over_splits(scores, measures.columns)
    return measures[first].hstack(summary)


def _settings(frame: pl.DataFrame, names: list[str]) -> list[tuple[str | None, ...]]:
    columns = [frame.get_column(name).to_list() for name in names]
    return [tuple(_shown(column[row]) for column in columns) for row in range(frame.height)]


def _shown(value: Any) -> str | None:
    """As text, so that 3 and 3.0 are one choice, and a list of features can be counted."""
    if isinstance(value, float):
        return f"{value:.12g}"
    return None if value is None else shown_value(value)


def _summary(result: Result, keys: list[str]) -> pl.DataFrame:
    return summarise(result, held_out_scores(result))[[*keys, "mean", "n", "std_err"]]


def _baseline(result: Result, keys: list[str]) -> pl.DataFrame | None:
    source = result.sourced(_WHERE)
    null = baseline_for(source.workflow, result.about.task)
    if null is None:
        return None
    control = Control(save_pred=False, seed=source.control.seed, workers=1)
    with listening([]):  # A constant has no rsq, which is no news.
        return _summary(
            resample(null, source.job.resamples, source.job.metrics, control, _WHERE), keys
        )
