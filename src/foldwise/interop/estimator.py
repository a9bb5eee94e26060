"""A workflow as a scikit-learn estimator. scikit-learn is imported when the first one is made."""

from typing import Any

from foldwise.core.verbs import verb
from foldwise.workflows.building import WORKFLOW
from foldwise.workflows.workflow import Workflow

__all__ = ["as_sklearn"]


@verb(WORKFLOW)
def as_sklearn(x: Workflow, *, seed: int = 0) -> Any:
    """A scikit-learn estimator that fits this workflow, for `cross_val_score`, `GridSearchCV`,
    MLflow and their like.

    `X` is any frame, or an array, whose columns are then `x0`, `x1` and so on. The outcome comes
    from `y`, so a model alone, or steps and a model, will do. Its parameters are the model's
    arguments and whatever is marked `tune()`, by their foldwise names. A model that could be
    either must have its mode set, because scikit-learn asks before it shows any data. After
    `fit`, `workflow_` is the fitted workflow.

    >>> from sklearn.model_selection import GridSearchCV
    >>> cars = datasets.mtcars()
    >>> model = as_sklearn(recipe("mpg ~ wt") >> nearest_neighbor(mode="regression"))
    >>> search = GridSearchCV(model, {"neighbors": [3, 15]}, cv=as_sklearn_cv(vfold_cv(cars, v=3)))
    >>> search.fit(cars.drop("mpg"), cars["mpg"]).best_params_
    {'neighbors': 3}
    """
    from foldwise.interop._sklearn import estimator_for

    return estimator_for(x, seed)
