"""How far a model gets from Kaplan-Meier's score towards a perfect one."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from attrs import evolve, frozen

from foldwise.core.censored import CENSORED, kaplan_meier
from foldwise.core.checks import checked
from foldwise.core.display import brief, call_text
from foldwise.core.errors import ArgumentError
from foldwise.core.modes import Task
from foldwise.core.scoring import Direction, Scorer, Truth
from foldwise.core.values import Args, Array, Floats
from foldwise.metrics.base import Metric
from foldwise.metrics.define import KernelMetric
from foldwise.metrics.kinds import Kind

__all__ = ["gain_over_kaplan_meier"]


@frozen(eq=False)
class _GainScore:
    scorer: Scorer

    def __call__(self, truth: Truth, estimate: Array) -> Floats:
        baseline = np.zeros((1, *estimate.shape[1:]))
        if times := self.scorer.request.options.get("eval_time"):
            baseline += kaplan_meier(truth.training(), truth.training_weights()).at(times)
        own, plain = self.scorer.score(truth, estimate), self.scorer.score(truth, baseline)
        perfect = float(self.scorer.measure.direction == "maximize")
        gap = np.where(plain == perfect, np.nan, plain - perfect)
        return np.asarray(1 - (own - perfect) / gap)


@frozen(repr=False)
class Gain(Metric):
    metric: Metric
    given_name: str | None = None

    @property
    def name(self) -> str:
        return self.given_name or f"{self.metric.name}_gain"

    @property
    def kind(self) -> Kind:
        return self.metric.kind

    @property
    def direction(self) -> Direction:
        return "maximize"

    @property
    def options(self) -> Args:
        return self.metric.options.without("name") | self._named()

    def _named(self) -> dict[str, str]:
        return {"name": self.given_name} if self.given_name else {}

    def option_names(self) -> tuple[str, ...]:
        return self.metric.option_names()

    def configured(self, options: Mapping[str, Any]) -> Self:
        name = checked(options.get("name"), str | None, self.where, "name") or self.given_name
        return type(self)(self.metric.configured(Args(options).without("name")), name)

    def scorers(self, task: Task, weighted: bool = False) -> tuple[Scorer, ...]:
        return tuple(
            Scorer(
                evolve(s.measure, name=self.name, direction="maximize"), s.request, _GainScore(s)
            )
            for s in self.metric.scorers(task, weighted)
        )

    def __repr__(self) -> str:
        return call_text("gain_over_kaplan_meier", [self.metric], self._named())


def gain_over_kaplan_meier(metric: Metric, **options: Any) -> Metric:
    """The share of the way from Kaplan-Meier's score to a perfect one that a model goes.

    0 is no better than the curve of the training rows, 1 is perfect, and below 0 is worse. For a
    loss it is `1 - loss / Kaplan-Meier's`. It is named `<metric>_gain`, and takes its options.

    >>> gain = gain_over_kaplan_meier(brier_survival, eval_time=90)
    >>> wf = workflow("Surv(time, status) ~ .", null_model())
    >>> fit_resamples(wf, vfold_cv(datasets.rats(), v=2), metrics=gain)[".estimate"].to_list()
    [0.0, 0.0]
    """
    if not (isinstance(metric, KernelMetric) and CENSORED.name in metric.kind.modes):
        raise ArgumentError(
            "gain_over_kaplan_meier() needs one metric for censored times, such as brier_survival, "
            f"but got {brief(metric)}."
        )
    return Gain(metric).given(options)
