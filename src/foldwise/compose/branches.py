"""A chain of steps as one argument of a choice or a union."""

from attrs import evolve, frozen

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError
from foldwise.core.rows import Rows
from foldwise.core.tuning import Binder, Spec
from foldwise.core.verbs import Dispatcher, Pipe
from foldwise.models.null import null_model
from foldwise.recipes.recipe import Recipe
from foldwise.search.ranges import rows_reaching
from foldwise.workflows.workflow import Workflow


@frozen(repr=False)
class Steps(Spec):
    """Steps without roles or an outcome. With none, it does nothing."""

    recipe: Recipe

    @classmethod
    def of(cls, given: object, where: str) -> Steps:
        if given is None:
            return cls(Recipe())
        made, cause = None, None
        try:
            made = given(Recipe()) if isinstance(given, Pipe | Dispatcher) else None
        except ArgumentError as error:
            cause = error
        if not isinstance(made, Recipe) or evolve(made, steps=()) != Recipe():
            raise ArgumentError(
                f"{where} needs each branch to be a step, a chain of steps or None, but got "
                f"{brief(given)}. Formulas and roles go before it, and adjustments after the model."
            ) from cause
        return cls(made)

    def bind(self, binder: Binder) -> Steps:
        return Steps(self.recipe.bind(binder))

    def __repr__(self) -> str:
        return " >> ".join(map(repr, self.recipe.steps)) or "None"


@rows_reaching.register
def _(spec: Steps, name: str, rows: Rows) -> Rows:
    return rows_reaching(Workflow(spec.recipe, null_model()), name, rows)


def in_full(name: str, parts: list[tuple[str | None, object]]) -> str:
    """A call whose arguments are too long to abridge: one a line, unless all fit on one."""
    texts = [repr(value) if key is None else f"{key}={value!r}" for key, value in parts]
    line = f"{name}({', '.join(texts)})"
    if len(line) <= 80 and "\n" not in line:
        return line
    indented = "".join("\n    " + text.replace("\n", "\n    ") + "," for text in texts)
    return f"{name}({indented}\n)"
