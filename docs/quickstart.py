"""Tune an elastic net on the Ames house prices, and say honestly how good it is."""

from foldwise import *

split = datasets.ames() >> initial_split(prop=0.8, strata="Sale_Price", seed=1)
folds = training(split) >> vfold_cv(v=10, seed=2)

wf = (
    recipe("Sale_Price ~ .")
    >> step_log("Sale_Price")  # undone when predicting
    >> step_other(all_nominal_predictors(), threshold=0.01)
    >> step_dummy(all_nominal_predictors())
    >> step_zv(all_predictors())
    >> step_normalize(all_numeric_predictors())
    >> linear_reg(penalty=tune(1e-4, 0.1, log=True), mixture=0.5, engine="glmnet")
)

tuned = wf >> tune_grid(folds, grid=30, metrics=metric_set(rmse, rsq))
print("The best of 30 penalties:", tuned >> show_best("rmse"))

nested = wf >> nested_cv(folds, inside=bootstraps(times=10), grid=30)
print("The whole procedure, tuning included, on rows it never saw:", nested >> collect_metrics())

final = wf >> finalize_workflow(select_best(tuned, "rmse")) >> last_fit(split)
print("The final model on the test rows:", final >> collect_metrics())
