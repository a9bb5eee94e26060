"""The runs that are killed and resumed."""

from foldwise import *

CONCRETE = datasets.concrete()
STEPS = recipe(outcome=CONCRETE.columns[-1]) >> step_normalize(all_numeric_predictors())
FOLDS = vfold_cv(CONCRETE, v=5)
KNN = STEPS >> step_pca(all_numeric_predictors(), num_comp=tune(2, 8))
KNN = KNN >> nearest_neighbor(neighbors=tune(1, 30))


def shrunk_mean(x, y, share):
    return y.mean() * share


def grid(**control):
    candidates = {"num_comp": [2, 4, 6, 8], "neighbors": [1, 5, 9]}
    return tune_grid(KNN, FOLDS, grid=candidates, save_pred=True, **control)


def path(**control):
    wf = STEPS >> linear_reg(penalty=tune(), mixture=tune(), engine="glmnet")
    candidates = {"penalty": [0.01, 0.1, 1], "mixture": [0.2, 0.6, 1]}
    return tune_grid(wf, FOLDS, grid=candidates, save_pred=True, **control)


def nested(**control):
    wf = STEPS >> custom_model(shrunk_mean, lambda m, x: [m] * x.height, share=tune(0.5, 1.5))
    candidates = {"share": [0.8, 0.9, 1.1]}
    return nested_cv(wf, FOLDS, inside=vfold_cv(v=3), grid=candidates, metrics=mae, **control)


def adaptive(**control):
    return tune_bayes(KNN, FOLDS, initial=3, iter=3, **control)


KINDS = {run.__name__: run for run in (grid, path, nested, adaptive)}
