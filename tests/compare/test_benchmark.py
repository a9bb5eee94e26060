import pickle

import polars as pl
import pytest

from foldwise import *

pytestmark = pytest.mark.filterwarnings("error::foldwise.FoldwiseWarning")

CARS = datasets.mtcars()
FOLDS = custom_cv(CARS, [row % 4 for row in range(32)])
LM, KNN = workflow("mpg ~ wt", linear_reg()), workflow("mpg ~ .", nearest_neighbor())
SCORES = ["id", ".metric", ".estimate"]


def explode(x, y):
    raise RuntimeError("no fit")


def zeros(model, x):
    return [0.0] * x.height


BROKEN = custom_model(explode, zeros, "regression")


def counting_step(calls):
    return new_step(lambda frame: calls.append(frame.height), lambda state, frame: frame)


def test_each_workflow_scores_as_it_does_alone():
    tuner = recipe("mpg ~ wt + hp") >> nearest_neighbor(neighbors=tune(1, 9)) >> auto_tune(grid=3)
    workflows = {
        "lm": LM,
        "knn": KNN,
        "forest": workflow("mpg ~ hp + wt", rand_forest(trees=5)),
        "same columns": recipe(outcome="mpg") >> decision_tree(min_n=5),
        "weighted": LM >> add_case_weights("carb"),
        "logged": recipe("mpg ~ wt") >> step_log("mpg") >> linear_reg(),
        "tuner": tuner,
    }
    tasks = {"cv": FOLDS, "boot": bootstraps(CARS, times=3)}
    results = benchmark(workflows, tasks, metrics=mae, seed=3, workers=1)
    for task, splits in tasks.items():
        for name, wf in {**workflows, "baseline": workflow("mpg ~ .", null_model())}.items():
            alone = fit_resamples(wf, splits, metrics=mae, seed=3, workers=1)
            assert results.filter(task=task, wflow_id=name)[SCORES].equals(alone[SCORES])
            assert extract_workflow_set_result(results, name, task=task) == alone
    assert pickle.loads(pickle.dumps(results)) == results


def test_events_may_differ():
    wf, folds = workflow("Class ~ V11", logistic_reg()), vfold_cv(datasets.sonar(), v=3)
    workflows = {event: wf >> set_event(event) for event in "MR"}
    results = benchmark(workflows, {"sonar": folds}, metrics=sens)
    for name, own in workflows.items():
        alone = fit_resamples(own, folds, metrics=sens)
        assert results.filter(wflow_id=name)[SCORES].equals(alone[SCORES])
    with pytest.warns(FoldwiseWarning, match="different events"):
        rank_results(results)


@pytest.mark.parametrize("compare", [rank_results, compare_models])
@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (recipe("mpg ~ wt") >> step_log("mpg", undo=False) >> linear_reg(), "different scales"),
        (recipe("mpg ~ wt") >> linear_reg() >> add_case_weights("cyl"), "different case weights"),
    ],
)
def test_scores_that_measure_different_things_name_no_winner(compare, other, cause):
    workflows = {"plain": workflow("mpg ~ wt", linear_reg()), "other": other}
    results = benchmark(workflows, {"cars": vfold_cv(datasets.mtcars(), v=3)}, metrics=rmse)
    with pytest.raises(DataError, match=cause):
        compare(results)


def test_equal_leading_steps_are_prepped_once():
    calls = []
    steps = recipe("mpg ~ .") >> counting_step(calls)()
    more = steps >> step_center("wt")
    workflows = {
        "a": steps >> linear_reg(),
        "b": more >> nearest_neighbor(),
        "c": steps >> svm_rbf(),
    }
    benchmark(workflows, {"cars": FOLDS}, metrics=mae, workers=1)
    assert len(calls) == 4
    calls.clear()
    models = {"lm": linear_reg(), "knn": nearest_neighbor(neighbors=tune())}
    results = workflow_set({"a": steps, "b": more}, models) >> workflow_map(
        resamples=FOLDS, grid=3, workers=1
    )
    assert len(calls) == 4
    assert collect_predictions(extract_workflow_set_result(results, "b_lm")).height == 32


def test_bare_models_and_steps_take_each_tasks_outcome():
    tasks = {"cars": FOLDS, "wine": vfold_cv(datasets.wine(), v=3)}
    scaled = step_normalize(all_numeric_predictors()) >> nearest_neighbor(neighbors=tune())
    workflows = {
        "tree": decision_tree(min_n=4),
        "knn": scaled >> auto_tune(grid={"neighbors": [3, 5]}),
    }
    metrics = {"cars": mae, "wine": accuracy}
    results = benchmark(workflows, tasks, outcomes={"cars": "mpg", "wine": "type"}, metrics=metrics)
    alone = fit_resamples(
        decision_tree(min_n=4), tasks["wine"], preprocessor="type ~ .", metrics=accuracy
    )
    assert results.filter(task="wine", wflow_id="tree")[SCORES].equals(alone[SCORES])
    assert collect_metrics(results).height == 6
    assert collect_predictions(results).height == 3 * (32 + 178)
    assert rank_results(results).filter(rank=3)["wflow_id"].to_list() == ["baseline"] * 2
    assert predict(fit_best(results, task="wine"), datasets.wine()).height == 178


@pytest.mark.parametrize(
    ("data", "outcome", "formula", "model"),
    [
        (datasets.rats(), ("time", "status"), "Surv(time, status) ~ .", proportional_hazards()),
        (datasets.wine().drop("type"), None, "~ .", k_means(num_clusters=3)),
        (datasets.precip(), None, "~ .", density_kernel()),
    ],
)
def test_other_modes(data, outcome, formula, model):
    folds = vfold_cv(data, v=3)
    results = benchmark({"m": model}, {"t": folds}, outcomes={"t": outcome}, workers=1)
    alone = fit_resamples(workflow(formula, model), folds, workers=1)
    assert results.filter(wflow_id="m")[SCORES].equals(alone[SCORES])
    assert ("baseline" in results["wflow_id"]) == (
        alone.about.task.mode.name in null_model().modes()
    )


def test_the_baseline_is_on_the_workflows_scale():
    logged = recipe("mpg ~ wt") >> step_log("mpg", undo=False)
    results = benchmark({"lm": logged >> linear_reg()}, {"cars": FOLDS}, metrics=mae)
    alone = fit_resamples(logged >> null_model(), FOLDS, metrics=mae)
    assert results.filter(wflow_id="baseline")[SCORES].equals(alone[SCORES])


def test_default_metrics_raise_no_alarm_about_the_baseline():
    assert collect_metrics(benchmark({"lm": LM}, {"cars": FOLDS}))["n"].to_list() == [4, 4, 4, 0]


def test_workflows_that_fail_everywhere_are_notes():
    workflows = {
        "broken": BROKEN,
        "lm": LM,
        "classes": logistic_reg(),
        "typo": workflow("mpg ~ w", linear_reg()),
    }
    with pytest.warns(FoldwiseWarning):
        results = benchmark(workflows, {"cars": FOLDS}, metrics=mae)
    assert collect_notes(results)["wflow_id"].value_counts(sort=True)["count"].to_list() == [4] * 3
    assert rank_results(results)["rank"].to_list() == [1, 2, None, None, None]
    assert collect_predictions(results)["wflow_id"].unique().sort().to_list() == ["baseline", "lm"]
    assert conf_int(results)[".lower"].null_count() == 3
    assert compare_models(results)["p.value"].count() == 1
    assert fit_best(results).workflow == LM


def test_fallback_stands_in():
    with pytest.warns(FoldwiseWarning, match="no fit"):
        results = benchmark(
            {"broken": BROKEN}, {"cars": FOLDS}, outcomes="mpg", metrics=mae, fallback=null_model()
        )
    broken, null = results.partition_by("wflow_id")
    assert broken[".estimate"].equals(null[".estimate"]) and broken[".fallback"].all()


def test_nothing_working_raises_the_cause():
    with pytest.raises(RuntimeError, match="no fit"):
        benchmark({"broken": BROKEN}, {"cars": FOLDS}, outcomes="mpg", baseline=False)


def test_an_interrupt_keeps_every_task_so_far():
    def until_smaller(x, y):
        if x.height < 20:
            raise KeyboardInterrupt

    tasks = {"first": FOLDS, "second": vfold_cv(CARS, v=2)}
    with pytest.raises(KeyboardInterrupt) as caught:
        benchmark(
            {"m": custom_model(until_smaller, zeros)}, tasks, outcomes="mpg", metrics=mae, workers=1
        )
    assert caught.value.partial.filter(task="first").height == 8


def test_a_store_resumes_and_results_survive_the_disk(tmp_path):
    def run(workflows):
        return benchmark(workflows, {"a/b": FOLDS}, metrics=mae, store=tmp_path / "store")

    first = run({"lm": LM})
    both = run({"lm": LM, "knn": KNN})
    assert (
        collect_timings(both)
        .filter(wflow_id="lm")
        .equals(collect_timings(first).filter(wflow_id="lm"))
    )
    for results in (first, both):
        write_results(results, tmp_path / "saved")
        back = read_results(tmp_path / "saved")
        assert back == results and rank_results(back).equals(rank_results(results))
    assert len(list((tmp_path / "saved").iterdir())) == 4


@pytest.mark.parametrize(
    ("workflows", "options", "message"),
    [
        ({"lm": linear_reg()}, {}, "outcomes="),
        ({"lm": LM}, {"outcomes": "hp"}, "one outcome"),
        ({"lm": linear_reg()}, {"outcomes": {"car": "mpg"}}, "Did you mean 'cars'"),
        ({"lm": linear_reg()}, {"outcomes": "mgp"}, "Did you mean 'mpg'"),
        ({"knn": KNN >> set_args(neighbors=tune())}, {}, "auto_tune"),
        ({"baseline": LM}, {}, "baseline=False"),
        ({"lm": fit(LM, CARS)}, {}, "before fit"),
        ({"lm": LM}, {"metrics": accuracy}, "'lm' on 'cars'"),
        ({}, {}, "at least one"),
    ],
)
def test_mistakes_are_named(workflows, options, message):
    with pytest.raises(FoldwiseError, match=message):
        benchmark(workflows, {"cars": FOLDS}, **options)


def test_results_combine():
    def run(workflows, **tasks):
        return benchmark(workflows, tasks, metrics=mae)

    halves = vfold_cv(CARS, v=2)
    parts = (
        run({"lm": LM}, a=FOLDS),
        run({"lm": LM, "knn": KNN}, b=halves),
        run({"knn": KNN}, a=FOLDS),
    )
    whole = run({"lm": LM, "knn": KNN}, a=FOLDS, b=halves)
    assert combine_results(*parts).sort(pl.all()).equals(whole.sort(pl.all()))
    with pytest.raises(ArgumentError, match="Both results have 'lm' on 'a'"):
        parts[0] + whole
    with pytest.raises(DataError, match="different splits"):
        parts[0] + run({"knn": KNN}, a=halves)


@pytest.fixture(scope="module")
def workflows():
    models = {"lm": linear_reg(), "knn": nearest_neighbor(neighbors=tune())}
    return workflow_set({"a": "mpg ~ wt", "b": "mpg ~ ."}, models)


def test_ranks_are_those_of_workflowsets(workflows):
    results = workflows >> workflow_map(tune_grid, resamples=FOLDS, grid={"neighbors": [3, 7]})
    ranks = rank_results(results)
    assert ranks.columns == [
        "wflow_id", ".config", ".metric", "mean", "std_err", "n", "preprocessor", "model", "rank",
    ]  # fmt: skip
    errors = ranks.filter(pl.col(".metric") == "rmse")
    assert errors["wflow_id"].to_list() == ["b_knn", "b_knn", "a_knn", "a_lm", "a_knn", "b_lm"]
    from_r = {1: 2.5604313343, 4: 3.2704010487, 5: 3.3770784001, 6: 3.5123821352}
    assert {rank: errors["mean"][rank - 1] for rank in from_r} == pytest.approx(from_r)
    best = rank_results(results, "rsq", select_best=True).unique("rank", maintain_order=True)
    assert best["wflow_id"].to_list() == ["b_knn", "b_lm", "a_lm", "a_knn"]
    assert extract_spec_parsnip(fit_best(results)) == nearest_neighbor(neighbors=3)


@pytest.mark.parametrize(
    ("fn", "options"),
    [
        (tune_grid, {"grid": 3}),
        (tune_bayes, {"iter": 1}),
        (nested_cv, {"grid": {"neighbors": [2, 4]}}),
    ],
)
def test_map_equals_the_verb(workflows, fn, options):
    results = workflow_map(workflows, fn.__name__, resamples=FOLDS, metrics=mae, **options)
    tuned = fn(extract_workflow(workflows, "b_knn"), FOLDS, metrics=mae, **options)
    assert extract_workflow_set_result(results, "b_knn") == tuned
    assert extract_workflow_set_result(results, "a_lm") == fit_resamples(LM, FOLDS, metrics=mae)


def test_grids_by_workflow():
    models = {"knn": nearest_neighbor(neighbors=tune()), "tree": decision_tree(min_n=tune())}
    both = workflow_set({"wt": "mpg ~ wt"}, models, cross=False)
    run = workflow_map(
        resamples=FOLDS, grid={"neighbors": [3], "min_n": [4, 8]}, metrics=mae, save_pred=True
    )
    assert collect_metrics(both >> run)["wflow_id"].to_list() == ["wt_knn", "wt_tree", "wt_tree"]
    assert collect_predictions(both >> run, select_best=True).height == 64
    assert collect_metrics(both >> option_add(id="wt_knn", grid=4) >> run).height == 6
    with pytest.raises(ArgumentError, match="Did you mean 'neighbors'"):
        workflow_map(both, resamples=FOLDS, grid={"neighbours": [3]})
    with pytest.raises(ArgumentError, match="Did you mean 'metrics'"):
        workflow_map(both, resamples=FOLDS, metric=mae)
    with pytest.raises(SpecError, match="'wt_knn'"):
        workflow_map(both, "fit_resamples", resamples=FOLDS)


def test_a_search_that_fails_everywhere_is_notes():
    def fail(x, y, k):
        raise RuntimeError("no fit")

    both = workflow_set(
        {"wt": "mpg ~ wt"}, {"bad": custom_model(fail, zeros, k=tune(1, 5)), "lm": linear_reg()}
    )
    with pytest.warns(FoldwiseWarning, match="no fit"):
        results = workflow_map(both, tune_bayes, resamples=FOLDS, iter=1, metrics=mae)
    assert rank_results(results)["rank"].to_list() == [1, None]


def test_the_baseline_is_on_the_scale_of_a_bags_members():
    logged = recipe("mpg ~ wt") >> step_log("mpg", undo=False) >> linear_reg()
    plain, bagged = (
        benchmark({"a": wf}, {"cars": FOLDS}, metrics=rmse).filter(wflow_id="baseline")
        for wf in (logged, bag(logged, times=2))
    )
    assert bagged.equals(plain)


def test_the_results_of_a_set_give_up_their_parts():
    models = {"lm": linear_reg(), "knn": nearest_neighbor(neighbors=tune())}
    workflows = workflow_set({"wt": "mpg ~ wt"}, models)
    ranges = extract_parameter_set_dials(workflows, id="wt_knn") >> update(neighbors=tune(2, 3))
    run = workflow_map(resamples=vfold_cv(CARS, v=2, repeats=2), save_pred=True, extract=repr)
    results = workflows >> option_add(id="wt_knn", param_info=ranges) >> run
    tuned = extract_workflow_set_result(results, "wt_knn")
    assert collect_metrics(tuned)["neighbors"].unique().sort().to_list() == [2, 3]
    final = extract_workflow(results, "wt_knn") >> finalize_workflow({"neighbors": 3})
    assert final == workflow("mpg ~ wt", nearest_neighbor(neighbors=3))
    assert extract_spec_parsnip(results, "wt_lm") == linear_reg()
    assert collect_extracts(results)["wflow_id"].to_list() == ["wt_lm"] * 4 + ["wt_knn"] * 8
    assert collect_predictions(results).height == 3 * 32
    assert collect_predictions(results, summarize=False).height == 3 * 64
    by_hand = {name: extract_workflow_set_result(results, name) for name in workflows}
    assert stack(results) == stack(by_hand)


def test_a_set_takes_case_weights():
    workflows = workflow_set({"wt": "mpg ~ wt"}, {"lm": linear_reg()}, case_weights="carb")
    assert workflows["wt_lm"] == workflow("mpg ~ wt", linear_reg()) >> add_case_weights("carb")


def test_clusters_are_collected_without_averaging():
    workflows = as_workflow_set(k=workflow("~ wt + hp", k_means(num_clusters=2)))
    assert collect_predictions(workflow_map(workflows, resamples=FOLDS)).height == 32
