"""What is fitted in place of a candidate that failed, or beside it as a baseline."""

from attrs import evolve

from foldwise.recipes.recipe import Recipe
from foldwise.workflows.workflow import Workflow, workflows_in


def stand_ins(fallback: Workflow, failed: Workflow) -> list[Workflow]:
    """A bare model follows the candidate's own steps or, if they are what fails, no steps."""
    if not fallback.recipe.awaits_outcome:
        return [fallback]
    recipe = _own_steps(failed)
    recipes = [recipe] if _moves_scale(recipe) else [recipe, evolve(recipe, steps=())]
    return [evolve(fallback, recipe=r.followed_by(fallback.recipe)) for r in recipes]


def _own_steps(workflow: Workflow) -> Recipe:
    """With those of a member that stands for the whole: one being tuned, or that sets the scale."""
    outer, model = workflow.recipe, workflow.model
    for member in workflows_in(model)[:1]:
        inner = _own_steps(member)
        if _moves_scale(inner) or (model.searches() and model.members()[0] is member):
            named = (
                outer if inner.awaits_outcome else evolve(inner, steps=outer.steps, role_changes=())
            )
            return named.followed_by(inner)
    return outer


def _moves_scale(recipe: Recipe) -> bool:
    return any(getattr(step, "args", {}).get("undo") is False for step in recipe.steps)
