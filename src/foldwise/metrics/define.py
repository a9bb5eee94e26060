"""Metrics made from kernels. A new one is a function under `@metric(kind, direction)`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from attrs import evolve, field, frozen
from attrs.exceptions import FrozenInstanceError

from foldwise.core.checks import checked, declared_signature
from foldwise.core.display import call_text
from foldwise.core.errors import ArgumentError, SpecError, listed, warn
from foldwise.core.modes import Task
from foldwise.core.scoring import Direction, Measure, Scorer, Truth
from foldwise.core.supervised import event_position
from foldwise.core.tuning import Tune
from foldwise.core.values import NO_ARGS, Args, Array, Floats
from foldwise.core.verbs import Definition
from foldwise.metrics.base import Metric
from foldwise.metrics.kinds import Kind, gaps, has_gaps
from foldwise.metrics.rows import take

Kernel = Callable[..., Floats]
Parameter = inspect.Parameter


def _directly(kernel: Kernel, truth: Truth, estimate: Array, estimator: str, **args: Any) -> Floats:
    return kernel(truth, estimate, **args)


@frozen
class Estimators:
    """The ways in which a metric treats classes, and how a kernel is run in each.

    `default` is for up to two classes, `multiclass` for more, and `weighted` for more with case
    weights. `choices` are those that `estimator=` may ask for.
    """

    default: str
    multiclass: str
    choices: tuple[str, ...] = ()
    run: Callable[..., Floats] = _directly
    weighted: str | None = None

    def usual(self, task: Task, weighted: bool) -> str:
        if len(task.levels) <= 2:
            return self.default
        return self.weighted if weighted and self.weighted else self.multiclass


STANDARD = Estimators("standard", "standard")
WHOLE = Estimators("binary", "multiclass")


@frozen
class Formula:
    """All that defines a metric.

    The kernel's keyword-only parameters are the metric's options. `tidiers` turn an option, as
    users may write it, into one plain form. `check(task, weighted, args, where)` refuses before
    any fitting what the kernel could not score.
    """

    name: str
    kernel: Kernel
    kind: Kind
    direction: Direction
    estimators: Estimators = STANDARD
    needs_event: bool = False
    tidiers: Mapping[str, Callable[[Any, str], Any]] = field(factory=dict, eq=False)
    check: Callable[[Task, bool, Args, str], None] | None = field(default=None, eq=False)

    def kernel_parameters(self) -> dict[str, Parameter]:
        parameters = declared_signature(self.kernel).parameters.values()
        return {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}

    def parameters(self) -> dict[str, Parameter]:
        """The options. A kernel's parameter without a default is filled by the kind's variants."""
        shared = {"estimator": str | None} if self.estimators.choices else {}
        annotations = {**shared, **self.kind.options, "na_rm": bool | None, "name": str | None}
        own = {name: p for name, p in self.kernel_parameters().items() if p.default is not p.empty}
        return own | {
            name: _option(name, hint) for name, hint in annotations.items() if name not in own
        }


def _option(name: str, annotation: Any = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_COLUMNS = (
    Parameter("data", Parameter.POSITIONAL_OR_KEYWORD),
    Parameter("truth", Parameter.POSITIONAL_OR_KEYWORD),
    Parameter("estimate", Parameter.VAR_POSITIONAL),
    _option("case_weights"),
    _option("by"),
)


class KernelMetric(Definition, Metric):
    """A formula with options. In its module it stands in for its kernel, docstring and all."""

    def __init__(self, formula: Formula, options: Args = NO_ARGS) -> None:
        super().__init__(formula.kernel)
        self.formula, self._options, self._parameters = formula, options, formula.parameters()
        self._kernel_names = tuple(formula.kernel_parameters())
        self.__name__ = repr(self)
        self.__signature__ = inspect.Signature([*_COLUMNS, *self._parameters.values()])
        self._sealed = True

    def __setattr__(self, name: str, value: object) -> None:
        if "_sealed" in self.__dict__:
            raise FrozenInstanceError
        super().__setattr__(name, value)

    @property
    def name(self) -> str:
        return str(self._options.get("name", self.formula.name))

    @property
    def kind(self) -> Kind:
        return self.formula.kind

    @property
    def direction(self) -> Direction:
        return self.formula.direction

    @property
    def options(self) -> Args:
        return self._options

    def option_names(self) -> tuple[str, ...]:
        return tuple(self._parameters)

    def configured(self, options: Mapping[str, Any]) -> Self:
        merged = {**self._options, **{name: self._checked(name, v) for name, v in options.items()}}
        return type(self)(self.formula, Args({n: v for n, v in merged.items() if v is not None}))

    def _checked(self, name: str, value: Any) -> Any:
        if isinstance(value, Tune):
            raise ArgumentError(f"{self.where} cannot tune `{name}`: scores must stay comparable.")
        if value is None:
            return None
        if name in self.formula.tidiers:
            return self.formula.tidiers[name](value, self.where)
        choices = self.formula.estimators.choices
        if name == "estimator" and choices and value not in choices:
            raise ArgumentError(
                f"{self.where} needs `estimator` to be one of {listed(choices)}, but got {value!r}."
            )
        return checked(value, self._parameters[name].annotation, self.where, name)

    def scorers(self, task: Task, weighted: bool = False) -> tuple[Scorer, ...]:
        formula, options = self.formula, self._options
        if task.mode.name not in self.kind.modes:
            raise SpecError(
                f"{self.where} is for {' or '.join(sorted(self.kind.modes))}, "
                f"but this is {task.mode.name}. Choose another metric."
            )
        chosen = options.get("estimator") if formula.estimators.choices else None
        estimator = chosen or formula.estimators.usual(task, weighted)
        event = self._event(task, estimator)
        if formula.check:
            formula.check(task, weighted, options, self.where)
        scorers = []
        answers = tuple(value for name, value in options.items() if name == self.kind.answers)
        for variant in self.kind.variants(options, self.where):
            offered = options | variant.args
            args = {name: offered[name] for name in self._kernel_names if name in offered}
            score = _Score(self, estimator, event, args, bool(options.get("na_rm")))
            measure = Measure(self.name, estimator, self.direction, variant.labels)
            scorers.append(Scorer(measure, variant.request, score, answers))
        return tuple(scorers)

    def _event(self, task: Task, estimator: str) -> int | None:
        told, levels = self._options.get("event"), task.levels
        event = task.event if told is None else event_position(levels, told, self.where)
        matters = self.formula.needs_event or len(levels) > 2
        if event is None and estimator == "binary" and matters:
            raise SpecError(
                f"{self.where} depends on which of {listed(levels)} is the event. Say so with "
                f"event={levels[-1]!r} on the metric or on metric_set(), or with set_event() on "
                "the workflow."
            )
        averaged = estimator == "macro" and "estimator" not in self._options
        if told is not None and averaged and len(levels) > 2:
            warn(
                f"{self.where} averages over {listed(levels)}, so event={told!r} has no effect. "
                'For that class against the rest, add estimator="binary".'
            )
        return event

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, KernelMetric):
            return False
        return (self.formula, self._options) == (other.formula, other._options)

    def __hash__(self) -> int:
        return hash((self.formula.name, self._options))

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A kernel cannot be pickled by name, because the metric has taken that name.
        known = METRICS.get(self.formula.name)
        if known is not None and known.formula is self.formula:
            return _built_in, (self.formula.name, self._options)
        return KernelMetric, (self.formula, self._options)

    def __repr__(self) -> str:
        name = self.formula.name
        return call_text(name, (), self._options) if self._options else name


@frozen(eq=False)
class _Score:
    """A kernel with all but its data. A candidate with missing predictions scores NaN."""

    metric: KernelMetric
    estimator: str
    event: int | None
    args: dict[str, Any]
    na_rm: bool

    def __call__(self, truth: Truth, estimate: Array) -> Floats:
        if truth.task.event != self.event:
            truth = evolve(truth, task=evolve(truth.task, event=self.event))
        if not has_gaps(estimate):
            return self._run(truth, estimate)
        return np.array([self._alone(truth, one) for one in estimate])

    def _run(self, truth: Truth, estimate: Array) -> Floats:
        if not estimate.size:
            return np.full(len(estimate), np.nan)
        formula = self.metric.formula
        # Sums run in one order only if each candidate's rows lie together in memory.
        estimate = np.ascontiguousarray(estimate)
        with np.errstate(all="ignore"):
            run = formula.estimators.run
            return run(formula.kernel, truth, estimate, self.estimator, **self.args)

    def _alone(self, truth: Truth, estimate: Array) -> float:
        index = np.flatnonzero(~gaps(estimate))
        if len(index) < len(estimate) and not self.na_rm:
            return np.nan
        return float(self._run(take(truth, index), estimate[np.newaxis, index])[0])


METRICS: dict[str, KernelMetric] = {}


def _built_in(name: str, options: Args) -> KernelMetric:
    return KernelMetric(METRICS[name].formula, options) if options else METRICS[name]


def metric(
    kind: Kind, direction: Direction, estimators: Estimators = STANDARD, **about: Any
) -> Callable[[Kernel], KernelMetric]:
    """Make a metric of `kernel(truth, estimate, *, options)`. `about` is the rest of its `Formula`.

    The kernel gets a `Truth` and complete predictions with the candidates on the first axis, and
    gives a number for each. It may divide by zero: NaN means undefined.
    """

    def define(kernel: Kernel) -> KernelMetric:
        made = KernelMetric(Formula(kernel.__name__, kernel, kind, direction, estimators, **about))
        if kernel.__module__.startswith("foldwise."):
            METRICS[made.name] = made
        return made

    return define
