"""One workflow through each way of calling it: `python -m tests.benchmarks.interfaces`."""

from sklearn.model_selection import cross_val_score

from foldwise import *
from tests.benchmarks.footprint import large_frame
from tests.benchmarks.timing import median, once, print_table, seconds_text

WORKFLOW = (
    recipe("y ~ .")
    >> step_impute_mean(all_numeric_predictors())
    >> step_normalize(all_numeric_predictors())
    >> step_dummy(all_nominal_predictors())
    >> linear_reg()
)


def calls(data, x):
    fitted, estimator, y = fit(WORKFLOW, data), as_sklearn(WORKFLOW), data["y"].to_numpy()
    cv = as_sklearn_cv(vfold_cv(data, v=3))
    yield (
        "fit",
        (
            lambda: fit(WORKFLOW, data),
            lambda: WORKFLOW >> fit(data),
            lambda: estimator.fit(x, y),
        ),
    )
    yield (
        "predict",
        (
            lambda: predict(fitted, x),
            lambda: fitted >> predict(x),
            lambda: estimator.predict(x),
        ),
    )
    yield (
        "3 folds",
        (
            lambda: fit_resamples(WORKFLOW, vfold_cv(data, v=3), metrics=rsq_trad),
            lambda: WORKFLOW >> fit_resamples(data >> vfold_cv(v=3), metrics=rsq_trad),
            lambda: cross_val_score(estimator, x, y, cv=cv),
        ),
    )


def rows():
    for height in (1_000, 200_000):
        data = large_frame(height)
        x = data.drop("y")
        for kind, given in {
            "polars": (data, x),
            "pandas": (data.to_pandas(), x.to_pandas()),
        }.items():
            for name, runs in calls(*given):
                times = [once(run) and seconds_text(median(run, 1).seconds) for run in runs]
                yield f"{height:,}", kind, name, *times


if __name__ == "__main__":
    print_table(["Rows", "Input", "Call", "Direct", "`>>`", "`as_sklearn`"], rows())
