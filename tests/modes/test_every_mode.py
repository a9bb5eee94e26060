"""Each mode goes through the same verbs, and the loop does not know its name."""

import pickle
from pathlib import Path

import polars as pl
import pytest
from attrs import frozen

import foldwise
from foldwise import *

pytestmark = pytest.mark.filterwarnings("error::foldwise.FoldwiseWarning")


@frozen(eq=False)
class Problem:
    data: pl.DataFrame
    workflow: Workflow
    parameter: str
    column: str
    metrics: object

    @property
    def folds(self):
        return vfold_cv(self.data, v=2)

    def closed(self):
        return finalize_workflow(self.workflow, select_best(self.tuned()))

    def tuned(self, **options):
        return tune_grid(self.workflow, self.folds, grid=3, metrics=self.metrics, **options)


PROBLEMS = {
    "censored": Problem(
        datasets.rats(),
        recipe("Surv(time, status) ~ .")
        >> step_dummy("sex")
        >> step_normalize(all_numeric_predictors())
        >> proportional_hazards(penalty=tune(1e-3, 0.05), engine="glmnet"),
        "penalty",
        ".pred_time",
        metric_set(
            gain_over_kaplan_meier(brier_survival, eval_time=90),
            log_loss_survival(eval_time=[70, 100]),
            concordance_survival,
        ),
    ),
    "clustering": Problem(
        datasets.wine(),
        recipe("~ . - type")
        >> step_normalize(all_predictors())
        >> k_means(num_clusters=tune(2, 4)),
        "num_clusters",
        ".pred_cluster",
        metric_set(silhouette_avg, sse_ratio, adjusted_rand("type")),
    ),
    "density": Problem(
        datasets.mtcars(),
        recipe("~ mpg + cyl") >> step_rm("cyl") >> density_kernel(bandwidth=tune()),
        "bandwidth",
        ".pred_density",
        None,
    ),
}


@pytest.fixture(params=PROBLEMS)
def problem(request):
    return PROBLEMS[request.param]


def test_fit_predict_and_augment_from_any_frame(problem):
    closed, data = problem.closed(), problem.data
    fitted = pickle.loads(pickle.dumps(fit(closed, data)))

    augmented = augment(fitted, data)

    assert augmented.columns == [problem.column, *data.columns]
    assert augmented[:, :1].equals(predict(fit(closed, data.to_pandas()), data[data.columns[::-1]]))
    assert predict(fitted, data.clear()).schema == augmented[:, :1].schema


def test_resampling_redoes_a_row_of_the_grid_and_keeps_what_predict_gives(problem):
    tuned, closed, split = problem.tuned(), problem.closed(), problem.folds[0]
    best = tuned.filter(pl.col(".config") == select_best(tuned)[".config"].item())

    result = fit_resamples(closed, problem.folds, metrics=problem.metrics)

    assert result[".estimate"].to_list() == pytest.approx(best[".estimate"].to_list())
    saved = collect_predictions(result).filter(id=split.id)[problem.column]
    assert saved.equals(predict(fit(closed, split), assessment(split)).to_series())
    assert pickle.loads(pickle.dumps(result)) == result


def test_nested_resampling(problem):
    nested = nested_cv(
        problem.workflow, problem.folds, inside=vfold_cv(v=2), grid=2, metrics=problem.metrics
    )

    assert not nested[".estimate"].has_nulls()
    assert problem.parameter in nested.columns
    assert predict(fit_best(nested), problem.data).columns == [problem.column]


def test_a_benchmark_scores_as_resampling_does(problem):
    closed = problem.closed()

    results = benchmark({"own": closed}, {"task": problem.folds}, metrics=problem.metrics)

    alone = fit_resamples(closed, problem.folds, metrics=problem.metrics)
    assert results.filter(wflow_id="own")[".estimate"].equals(alone[".estimate"])
    assert ("baseline" in results["wflow_id"]) == (problem.column == ".pred_time")


def test_a_benchmark_of_bare_models_takes_outcomes_and_times():
    folds, outcomes = vfold_cv(datasets.rats(), v=2), {"rats": ["time", "status"]}

    results = benchmark(
        {"forest": rand_forest(trees=3)}, {"rats": folds}, outcomes=outcomes, eval_time=[80, 90]
    )

    summary = collect_metrics(results)
    assert summary["wflow_id"].to_list() == ["forest", "forest", "baseline", "baseline"]
    assert summary[".eval_time"].to_list() == [80, 90, 80, 90]
    assert summary["mean"].is_between(0, 0.25).all()


def test_a_stored_run_resumes(problem, tmp_path):
    assert problem.tuned(store=tmp_path) == problem.tuned(store=tmp_path) == problem.tuned()


@pytest.mark.slow
def test_workers_give_the_same(problem):
    assert problem.tuned(workers=2) == problem.tuned(workers=1)


@pytest.mark.parametrize("layer", ["evaluate", "search", "workflows"])
def test_the_loop_imports_no_mode(layer):
    for path in (Path(foldwise.__file__).parent / layer).rglob("*.py"):
        source = path.read_text("utf-8")
        assert not [
            mode for mode in ("censored", "clustering", "density") if f"core.{mode}" in source
        ]
