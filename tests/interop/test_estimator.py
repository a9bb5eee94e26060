import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foldwise import *

CARS = datasets.mtcars()
X, Y = CARS.drop("mpg"), CARS["mpg"]


@pytest.mark.parametrize("x", [X, X.to_pandas(), X.to_numpy()], ids=type)
def test_it_scores_as_scikit_learns_own_model_does(x):
    ours = cross_val_score(as_sklearn(linear_reg()), x, Y.to_numpy(), cv=3)
    np.testing.assert_allclose(
        ours, cross_val_score(LinearRegression(), X.to_numpy(), Y.to_numpy(), cv=3)
    )


def test_sample_weights_and_pipelines_work():
    weights = CARS["carb"].to_numpy()
    ours = make_pipeline(StandardScaler(), as_sklearn(linear_reg()))
    ours.fit(X, Y, workflowregressor__sample_weight=weights)
    np.testing.assert_allclose(ours.predict(X), LinearRegression().fit(X, Y, weights).predict(X))


def test_grid_search_agrees_with_tune_grid():
    wf = (
        recipe("mpg ~ .")
        >> step_pca(all_predictors(), num_comp=tune())
        >> nearest_neighbor(neighbors=tune(), mode="regression")
    )
    folds, grid = vfold_cv(CARS, v=3), {"num_comp": [1, 3], "neighbors": [2, 6]}
    search = GridSearchCV(
        as_sklearn(wf), grid, cv=as_sklearn_cv(folds), scoring="neg_mean_absolute_error"
    ).fit(X, Y)
    best = show_best(tune_grid(wf, folds, grid=grid, metrics=mae)).row(0, named=True)
    assert -search.best_score_ == pytest.approx(best["mean"])
    assert search.best_params_ == {name: best[name] for name in grid}


def test_it_clones_pickles_and_reports_its_parameters():
    model = as_sklearn(nearest_neighbor(neighbors=4, mode="regression")).set_params(dist_power=1)
    assert is_regressor(model)
    assert clone(model).get_params() == model.get_params()
    assert type(model)(**model.get_params()).get_params()["neighbors"] == 4
    assert "neighbors" in repr(model) + model._repr_html_()
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.raises(ValueError, match="Did you mean 'neighbors'"):
        model.set_params(neighbours=1)
    fitted = model.fit(X, Y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), fitted.predict(X))


@pytest.mark.parametrize("labels", [["yes", "no"], [10, 9], [True, False]])
@pytest.mark.parametrize(
    "wrap", [np.array, lambda y: pd.Series(pd.Categorical(y, categories=list(dict.fromkeys(y))))]
)
def test_probabilities_follow_sorted_classes_whatever_the_order_of_the_levels(labels, wrap):
    y = wrap([labels[0] if am else labels[1] for am in CARS["am"]])
    model = as_sklearn(workflow("am ~ wt", logistic_reg())).fit(CARS.select("wt"), y)
    assert is_classifier(model)
    assert model.classes_.tolist() == sorted(labels)
    assert (model.classes_[model.predict_proba(CARS).argmax(axis=1)] == model.predict(CARS)).all()
    assert model.score(CARS, y) > 0.85


def test_the_mode_is_not_guessed():
    with pytest.raises(SpecError, match="set_mode"):
        as_sklearn(nearest_neighbor())
