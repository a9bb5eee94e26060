"""Model specifications, and how a model and its engines are defined."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from attrs import evolve, field, frozen

from foldwise.core.checks import bind_checked
from foldwise.core.display import call_text
from foldwise.core.errors import SpecError, listed, suggest, warn
from foldwise.core.protocols import STOPPED_ROUND, Model, Needs, Predictor
from foldwise.core.rows import Rows
from foldwise.core.signatures import Tunables
from foldwise.core.tuning import Binder, Tune
from foldwise.core.values import NO_ARGS, Args
from foldwise.core.verbs import Definition
from foldwise.models.engine import Design, Engine, EngineFit, FitFamily, Settings
from foldwise.models.fitted import FittedModel, OnlyClass

__all__ = ["ModelSpec"]

MODEL_TYPES: dict[str, ModelType[...]] = {}
_DEFAULT_HOLDOUT = 0.2


class ModelType[**P](Definition):
    """A model's constructor, such as `linear_reg`, and the engines that can fit it.

    The defining function has only a signature and a docstring. Its `mode` and `engine` arguments
    are the specification's; the others are the model's engine-neutral arguments. `instead` maps
    the names of R engines to ours, and `space` names the arguments worth tuning.
    """

    def __init__(
        self,
        declaration: Callable[P, None],
        ranges: Mapping[str, Tune],
        space: tuple[str, ...],
        instead: Mapping[str, str],
    ) -> None:
        super().__init__(declaration)
        self.__signature__ = self.__signature__.replace(return_annotation=ModelSpec)
        parameters = dict(self.__signature__.parameters)
        self.default_engine: str = parameters.pop("engine").default
        self.default_mode: str | None = parameters.pop("mode").default
        self.open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self.tunables = Tunables(self.__name__, parameters, ranges)
        self.space, self.instead = space, instead
        self.engines: dict[str, Engine] = {}
        MODEL_TYPES[self.__name__] = self

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> ModelSpec:
        given = self._given(args, kwargs)
        engine = given.pop("engine", self.default_engine)
        mode = given.pop("mode", self.default_mode)
        return ModelSpec(self, engine, mode, self.tunables.without_defaults(given))

    def _given(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        leading = dict(zip(("mode", "engine"), args, strict=False))
        # As in R, the mode and the engine may come first, with no names.
        unnamed = len(args) <= 2 and all(isinstance(arg, str) for arg in args)
        first = next(iter(self.__signature__.parameters.values()))
        if unnamed and first.kind is first.KEYWORD_ONLY and leading.keys().isdisjoint(kwargs):
            args, kwargs = (), leading | kwargs
        return bind_checked(self.__signature__, args, kwargs, f"{self.__name__}()").arguments

    def __rrshift__(self, left: Any) -> Any:
        raise SpecError(f"Call the model to make a specification of it: {self.__name__}().")

    def engine[F: FitFamily](
        self, name: str, modes: Iterable[str], needs: Needs, **about: Any
    ) -> Callable[[F], F]:
        """Register the decorated function as an engine. See `Engine` for the arguments."""

        def register(fit: F) -> F:
            self.engines[name] = Engine(name, frozenset(modes), fit, needs, **about)
            return fit

        return register


# As `Defined` does for verbs, this lets editors complete the declaration's keywords.
type DefinedModel[**P] = Annotated[ModelType[P], "opaque to jedi"]


def model[**P](
    *, space: tuple[str, ...] = (), instead: Mapping[str, str] | None = None, **ranges: Tune
) -> Callable[[Callable[P, None]], DefinedModel[P]]:
    """Define a model from its signature, with a default range for each tunable argument."""
    return lambda declaration: ModelType(declaration, ranges, space, instead or {})


@frozen(repr=False)
class ModelSpec(Model):
    """A model, its engine and their arguments. Nothing is fitted yet."""

    kind: ModelType[...]
    engine: str
    mode: str | None
    args: Args = field(converter=Args)
    engine_args: Args = field(default=NO_ARGS, converter=Args)
    tuned: frozenset[str] = frozenset()

    def __attrs_post_init__(self) -> None:
        engines, name = self.kind.engines, self.kind.__name__
        if self.engine not in engines:
            ours = self.kind.instead.get(self.engine)
            advice = f"Use engine={ours!r}." if ours else suggest(self.engine, engines)
            raise SpecError(f"{name}() has no engine {self.engine!r}. {advice}")
        known = sorted(set().union(*(engine.modes for engine in engines.values())))
        if self.mode is not None and self.mode not in known:
            raise SpecError(f"{name}() has no mode {self.mode!r}. {suggest(self.mode, known)}")

    @property
    def label(self) -> str:
        return self.kind.__name__

    @property
    def definition(self) -> Engine:
        return self.engine_for(self.mode)

    def _helpers(self) -> list[Engine]:
        """The engines that step in for the default one, unless it was given arguments."""
        if self.engine != self.kind.default_engine or self.engine_args:
            return []
        return [engine for engine in self.kind.engines.values() if engine.steps_in]

    def engine_for(self, mode: str | None) -> Engine:
        return next((e for e in self._helpers() if mode in e.modes), self.kind.engines[self.engine])

    def settings(self) -> Settings:
        args = {**self.kind.tunables.defaults, **self.args.to_dict()}
        return Settings(args, self.engine_args.to_dict(), self.tuned)

    def modes(self) -> frozenset[str]:
        modes = self.definition.modes
        if self.mode is not None and self.mode not in modes:
            able = [name for name, other in self.kind.engines.items() if self.mode in other.modes]
            raise SpecError(
                f"The {self.engine!r} engine of {self.label}() cannot do {self.mode}. "
                f"Use set_engine() with {listed(able)}."
            )
        if self.mode is not None:
            return frozenset({self.mode})
        return modes.union(*(engine.modes for engine in self._helpers()))

    def check(self) -> None:
        self.definition.check(self.settings())

    def needs(self) -> Needs:
        needs = self.definition.needs
        if not self.args.get("stop_iter"):
            return needs
        return evolve(needs, holdout=self.args.get("validation") or _DEFAULT_HOLDOUT)

    def settled(self, values: Mapping[str, Any]) -> Model:
        rounds = values.get(STOPPED_ROUND.lstrip("."))
        if rounds is None or not self.args.get("stop_iter"):
            return self
        return evolve(self, args=self.args.without("stop_iter", "validation") | {"trees": rounds})

    def bind(self, binder: Binder) -> Self:
        tunables = self.kind.tunables
        if ranges := self.definition.ranges:
            tunables = evolve(tunables, ranges={**tunables.ranges, **ranges})
        args = tunables.bind(self.args, binder)
        engine_args = Tunables(self.label, {}, ranges).bind(self.engine_args, binder)
        if not binder.searching:
            return evolve(self, args=tunables.without_defaults(args), engine_args=engine_args)
        opened = [name for name, value in self.args.items() if isinstance(value, Tune)]
        return evolve(self, args=args, engine_args=engine_args, tuned=self.tuned.union(opened))

    def family(self) -> Hashable:
        shares = self.definition.shares
        own = self.args.without(*shares), self.engine_args.without(*shares)
        return self.kind, self.engine, self.tuned, own

    def fit_rows(self, rows: Rows) -> Predictor:
        return next(self.fit_family([self], rows))

    def fit_family(self, members: Sequence[Self], rows: Rows) -> Iterator[Predictor]:
        design = Design.of(rows)
        fits: Iterable[EngineFit]
        if len(design.classes) == 1:
            warn(
                f"Every training row is of class {design.classes[0]!r}, so it is always predicted."
            )
            fits = [OnlyClass()] * len(members)
        elif design.mode in self.definition.modes:
            fits = self.definition.fit(design, [member.settings() for member in members])
        else:
            raise SpecError(
                f"{self!r} got a {design.mode} problem, which its engine cannot do. "
                "Give it that `mode`, or choose another model."
            )
        names, n_levels = design.x.names, len(rows.task.levels)
        for member, fit in zip(members, fits, strict=True):
            yield FittedModel(member, fit, names, design.present, n_levels)

    def __repr__(self) -> str:
        shown = dict(self.args)
        if self.mode != self.kind.default_mode:
            shown["mode"] = self.mode
        if self.engine_args:
            own = call_text("set_engine", [self.engine], self.engine_args)
            return f"{call_text(self.label, (), shown)} >> {own}"
        if self.engine != self.kind.default_engine:
            shown["engine"] = self.engine
        return call_text(self.label, (), shown)
