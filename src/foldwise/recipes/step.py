"""Steps: how one is defined, and what they all share."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Concatenate, cast

from attrs import evolve, field, frozen

from foldwise.core.checks import bind_checked, declared_signature
from foldwise.core.display import call_text
from foldwise.core.errors import ArgumentError, DataError, SpecError, suggest
from foldwise.core.protocols import Learned, Model, Stage
from foldwise.core.rows import OUTCOME, Rows
from foldwise.core.signatures import Tunables
from foldwise.core.tuning import Binder, Spec, Tune
from foldwise.core.values import Args, snapshot, value_key
from foldwise.core.verbs import Defined, Dispatcher, instance_of
from foldwise.recipes.learned import located
from foldwise.recipes.recipe import Recipe
from foldwise.recipes.selectors import Term, as_selector
from foldwise.recipes.training import Training

STEPS: dict[str, StepVerb] = {}
# A step that treats training rows specially (drops, adds or cross-fits them) also returns them.
Lesson = Learned | tuple[Learned, Rows]

_NEVER_BAKED = "It touches training rows only, so that each new row gets a prediction."
_ALWAYS_BAKED = (
    "New rows must be prepared as the training rows were. A step on the outcome needs no `skip`: "
    "it is undone at prediction, unless undo=False."
)


def with_rows(lesson: Lesson, rows: Rows) -> tuple[Learned, Rows]:
    if isinstance(lesson, Learned):
        return lesson, rows.with_table(lesson.apply(rows.table))
    return lesson


class StepVerb(Dispatcher):
    """The verb that adds a step to a recipe. It takes the definition's arguments, and `id=`."""

    def __init__(
        self,
        learn: Callable[..., Lesson],
        ranges: Mapping[str, Tune],
        check: Callable[..., None] | None,
        skip: bool = False,
    ) -> None:
        super().__init__(learn)
        _, *own = declared_signature(learn).parameters.values()
        self.learn, self.check, self.skip = learn, check, skip
        self.tunables = Tunables(self.__name__, {p.name: p for p in own}, ranges)
        self.takes_id = not any(p.name == "id" for p in own)
        if self.takes_id:
            only = inspect.Parameter.KEYWORD_ONLY
            id = inspect.Parameter("id", only, default=None, annotation=str | None)
            own = sorted([*own, id], key=lambda parameter: parameter.kind)
        self.own = inspect.Signature(own)
        subject = inspect.Parameter("recipe", inspect.Parameter.POSITIONAL_ONLY, annotation=Recipe)
        self.__signature__ = inspect.Signature([subject, *own], return_annotation=Recipe)
        self.register(instance_of(Recipe))(self._add)
        if inspect.isfunction(learn):
            STEPS[self.__name__] = self

    def _add(self, recipe: Recipe, /, *args: Any, **kwargs: Any) -> Recipe:
        return recipe.with_steps(self.make(args, kwargs))

    def make(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Step:
        bound = bind_checked(self.own, args, self._without_skip(kwargs), f"{self.__name__}()")
        id = bound.arguments.pop("id", None) if self.takes_id else None
        given: dict[str, Any] = {}
        leading: tuple[Any, ...] = ()
        terms = ()
        for name, value in bound.arguments.items():
            parameter = self.own.parameters[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                terms = value
            elif parameter.kind is parameter.POSITIONAL_ONLY:
                leading += (value,)
            else:
                given.update(value if parameter.kind is parameter.VAR_KEYWORD else {name: value})
        self._check_terms(terms)
        if self.check:
            self.check(*leading, *terms, **given)
        return Step(self, (*leading, *terms), self.tunables.without_defaults(given), id)

    def _without_skip(self, kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        """R's `skip` is taken where it says what the step does anyway."""
        if "skip" in self.own.parameters or not isinstance(kwargs.get("skip"), bool):
            return kwargs
        if kwargs["skip"] != self.skip:
            raise ArgumentError(
                f"{self.__name__}() cannot take skip={kwargs['skip']}. "
                + (_NEVER_BAKED if self.skip else _ALWAYS_BAKED)
            )
        return {name: value for name, value in kwargs.items() if name != "skip"}

    def _check_terms(self, terms: tuple[Any, ...]) -> None:
        for parameter in self.own.parameters.values():
            if parameter.kind is parameter.VAR_POSITIONAL and parameter.annotation == Term:
                if not terms and parameter.name == "terms":
                    raise ArgumentError(
                        f"{self.__name__}() needs columns to work on: names, or a selector such "
                        "as all_numeric_predictors()."
                    )
                as_selector(terms)

    def check_waiting(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self.make(args, kwargs)

    def wrong_subject(self, subject: object) -> str:
        if isinstance(subject, Model):
            return (
                f"{self.__name__}() comes after the model, but steps prepare the model's input. "
                "Write recipe >> steps >> model."
            )
        return f'{super().wrong_subject(subject)} Start with recipe("y ~ .").'


def step[**P](
    *, check: Callable[..., None] | None = None, skip: bool = False, **ranges: Tune
) -> Callable[[Callable[Concatenate[Training, P], Lesson]], Defined[Recipe, P, Recipe]]:
    """Define a step from a function of the training rows that returns what it learned.

    `*terms: Term` must not be empty (under another name it may be), and any argument before it is
    positional-only. `ranges` are default ranges for `tune()`. `check` gets the arguments as they
    were given, to refuse them where they are written. `skip` says that it leaves new data alone.
    """
    return lambda learn: cast(Any, StepVerb(learn, ranges, check, skip))


def among(where: str, argument: str, known: Collection[str]) -> Callable[..., None]:
    """A step's `check` that an argument, such as `options` or `features`, names what is `known`."""

    def check(*terms: Term, **given: object) -> None:
        value = given.get(argument)
        names = [value] if isinstance(value, str) else value
        for name in names if isinstance(names, Iterable) else ():
            if name not in known:
                noun = argument.removesuffix("s")
                raise ArgumentError(f"{where} has no {noun} {name!r}. {suggest(name, known)}")

    return check


@frozen(repr=False)
class Step(Stage, Spec):
    """A step as it was written. `number` is its position in the recipe, from 1."""

    verb: StepVerb
    terms: tuple[Any, ...] = field(converter=snapshot, eq=value_key)
    # Order counts, since each of step_mutate's expressions may use earlier ones.
    args: Args = field(converter=Args, eq=lambda args: (args, tuple(args)))
    given_id: str | None = None
    number: int = 1

    @property
    def operation(self) -> str:
        return self.verb.__name__.removeprefix("step_")

    @property
    def id(self) -> str:
        return self.given_id or f"{self.operation}_{self.number}"

    @property
    def label(self) -> str:
        return f"{self.verb.__name__} (step {self.number})"

    def at(self, number: int) -> Step:
        return self if number == self.number else evolve(self, number=number)

    def bind(self, binder: Binder) -> Step:
        tunables = self.verb.tunables
        terms = binder.fill(self.terms, "terms", self.verb.__name__)
        args = tunables.without_defaults(tunables.bind(self.args, binder))
        return evolve(self, terms=terms, args=args)

    def learn(self, rows: Rows) -> tuple[Learned, Rows]:
        with located(self.label):
            lesson = self.verb.learn(Training(rows, self.label), *snapshot(self.terms), **self.args)
            learned, after = with_rows(lesson, rows)
            _check_outcome_kept(rows, learned, after)
            if rows.height and not after.height:
                raise DataError("It left no training rows.")
        if any(name not in after.table for name in after.roles):
            after = evolve(after, roles={n: r for n, r in after.roles.items() if n in after.table})
        return learned, after

    def __repr__(self) -> str:
        id = {"id": self.given_id} if self.given_id else {}
        return call_text(self.verb.__name__, self.terms, {**self.args, **id})


def _check_outcome_kept(before: Rows, learned: Learned, after: Rows) -> None:
    same_rows = after.origin is before.origin
    for name in (name for name, role in before.roles.items() if role == OUTCOME):
        gone = name not in after.table
        if gone or (
            same_rows and after.table[name] is not before.table[name] and not learned.rescaling()
        ):
            raise SpecError(
                f"It would {'remove' if gone else 'change'} the outcome {name!r} in a way that "
                "cannot be undone. Do that to the data before splitting it."
            )
