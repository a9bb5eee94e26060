import numpy as np
import polars as pl
import pytest
from scipy import stats

from foldwise import *
from foldwise.compare.differences import adjusted

pytestmark = pytest.mark.filterwarnings("error::foldwise.FoldwiseWarning")

LINE = datasets.linear300()
LM = workflow("y ~ .", linear_reg())
SHORT = workflow("y ~ x2", linear_reg())
COLUMN = custom_model(lambda x, y: None, lambda model, x: x.to_series(), "regression")


def test_the_corrected_t_by_hand():
    losses = np.repeat([0.1, 0.2, 0.3, 0.2, 0.2], 2)
    data = pl.DataFrame({"x": losses, "y": 0.0})
    splits = [make_splits(data, np.delete(np.arange(10), [2 * k, 2 * k + 1])) for k in range(5)]
    row = conf_int(fit_resamples(workflow("y ~ x", COLUMN), splits, metrics=mae)).row(0, named=True)
    assert row[".method"] == "corrected t"
    expected = [0.2 - 0.131698, 0.2, 0.2 + 0.131698]
    assert [row[".lower"], row[".estimate"], row[".upper"]] == pytest.approx(expected, abs=1e-6)


def test_monte_carlo_splits_get_the_corrected_t():
    result = fit_resamples(LM, mc_cv(LINE, prop=0.8, times=5), metrics=mae)
    scores = result[".estimate"]
    expected = stats.t.interval(0.9, 4, scores.mean(), scores.std() * np.sqrt(1 / 5 + 1 / 4))
    assert conf_int(result, 0.9).select(".lower", ".upper").row(0) == pytest.approx(expected)


def test_a_test_set_gets_scipys_bca():
    result = last_fit(LM, initial_split(LINE, prop=0.5), metrics=mae)
    errors = collect_predictions(result).select((pl.col("y") - pl.col(".pred")).abs())["y"]
    expected = stats.bootstrap(
        [errors.to_numpy()], np.mean, n_resamples=20000, rng=0
    ).confidence_interval
    found = conf_int(result, times=20000).select(".lower", ".upper").row(0)
    assert found == pytest.approx(tuple(expected), abs=0.04 * (expected.high - expected.low))


def test_a_perfect_score_is_not_certain():
    data = pl.DataFrame({"x": [0.0, 5.0] * 40, "y": [False, True] * 40})
    result = last_fit(
        workflow("y ~ x", decision_tree()), initial_split(data), metrics=metric_set(accuracy, sens)
    )
    with pytest.warns(FoldwiseWarning, match="no bounds"):
        found = conf_int(result)
    assert found[".lower"].to_list() == [pytest.approx(20 / (20 + 1.959964**2)), None]


def test_groups_are_drawn_whole():
    data = LINE.head(60).with_row_index("g")[np.repeat(np.arange(60), 5)]
    split = group_initial_split(data, "g", prop=0.5)
    wf = workflow("y ~ x1 + x2", linear_reg())
    unaware = make_splits(data, split.analysis_rows)
    whole, apart = (
        conf_int(last_fit(wf, s, metrics=mae)).row(0, named=True) for s in (split, unaware)
    )
    assert (whole[".method"], apart[".method"]) == ("bootstrap of groups", "bootstrap of rows")
    assert whole[".upper"] - whole[".lower"] > 2 * (apart[".upper"] - apart[".lower"])


def test_leave_one_out_is_pooled():
    result = fit_resamples(LM, loo_cv(LINE.head(30)), metrics=rmse)
    assert conf_int(result)[".estimate"][0] == collect_metrics(result, pooled=True)[".estimate"][0]


@pytest.mark.parametrize(
    "splits",
    [
        bootstraps(LINE, times=3),
        apparent(LINE),
        rolling_origin(LINE, initial=200, assess=20, skip=19),
        initial_time_split(LINE),
        [make_splits(LINE, range(end), range(end, end + 20)) for end in (100, 200)],
        list(bootstraps(LINE, times=3)),
        [make_splits(LINE, range(50, 300))] * 3,
    ],
)
def test_refused_where_no_method_is_valid(splits):
    with pytest.raises(SpecError, match="no valid method"):
        conf_int(fit_resamples(LM, splits))


@pytest.fixture(scope="module")
def results():
    folds = vfold_cv(LINE, v=5, repeats=2)
    workflows = {"short": SHORT, "lm": LM, "knn": workflow("y ~ .", nearest_neighbor())}
    return {name: fit_resamples(wf, folds) for name, wf in workflows.items()}


def test_differences_are_a_paired_t_test_with_more_variance(results):
    table = compare_models(results, "rsq")
    for row in table.iter_rows(named=True):
        a, b = (
            results[row[m]].filter(pl.col(".metric") == "rsq")[".estimate"]
            for m in ("model_1", "model_2")
        )
        t = stats.ttest_rel(a, b).statistic / np.sqrt(1 + 10 / 4)
        assert (row["statistic"], row["p.value"]) == pytest.approx((t, 2 * stats.t.sf(abs(t), 9)))
    assert (
        table["better"].to_list()[:2]
        == ["lm", "knn"]
        == compare_models(results)["better"].to_list()[:2]
    )
    assert compare_models(results, reference="lm")["model_2"].to_list() == ["lm", "lm"]
    assert compare_models({"a": results["lm"], "b": results["lm"]})["p.value"][0] == 1


@pytest.mark.parametrize(
    ("method", "from_r"),
    [
        ("holm", [0.04, 0.09, 0.09, 0.025, 0.2]),
        ("BH", [0.025, 0.05, 0.05, 0.025, 0.2]),
        ("bonferroni", [0.05, 0.2, 0.15, 0.025, 1]),
    ],
)
def test_adjustments_are_rs(method, from_r):
    p = np.array([np.nan, 0.01, 0.04, 0.03, 0.005, 0.2])
    np.testing.assert_allclose(adjusted(p, method), [np.nan, *from_r])


def test_candidates_are_compared():
    wf = workflow("y ~ .", nearest_neighbor(neighbors=tune()))
    tuned = tune_grid(wf, vfold_cv(LINE, v=5), grid={"neighbors": [1, 9, 150]}, metrics=rmse)
    means = collect_metrics(tuned)["mean"]
    assert compare_models(tuned)["estimate"].to_list() == pytest.approx(
        [means[0] - means[1], means[0] - means[2], means[1] - means[2]]
    )
    assert conf_int(tuned).select("neighbors", mean=".estimate")["mean"].to_list() == pytest.approx(
        means.to_list()
    )


@pytest.mark.parametrize("from_disk", [False, True])
@pytest.mark.parametrize(
    ("wf", "data", "seed", "message"),
    [
        (LM, LINE, 1, "different splits"),
        (LM, LINE.reverse(), 0, "different data"),
        (workflow("x1 ~ .", linear_reg()), LINE, 0, "different outcomes"),
    ],
)
def test_unpaired_results_are_refused(results, tmp_path, from_disk, wf, data, seed, message):
    other = fit_resamples(wf, vfold_cv(data, v=5, repeats=2, seed=seed))
    if from_disk:
        write_results(other, tmp_path)
        other = read_results(tmp_path)
    with pytest.raises(DataError, match=message):
        compare_models({"lm": results["lm"], "other": other})


def test_one_split_gives_no_test():
    split = initial_split(LINE)
    with pytest.raises(SpecError, match="several splits"):
        compare_models({"a": last_fit(LM, split), "b": last_fit(SHORT, split)})


LOSSES = np.array(
    [
        [0.1, 0.2, 0.3, 0.25],
        [0.15, 0.15, 0.4, 0.3],
        [0.2, 0.1, 0.35, 0.3],
        [0.05, 0.2, 0.3, 0.4],
        [0.1, 0.3, 0.3, 0.2],
        [0.12, 0.22, 0.5, 0.32],
    ]
)


def with_losses(losses, names="abcd", first=0):
    frames = (pl.DataFrame(np.tile(row, (4, 1)), list("abcd"), orient="row") for row in losses)
    tasks = {f"t{i}": vfold_cv(f.with_columns(y=0.0), v=2) for i, f in enumerate(frames, first)}
    workflows = {name: workflow(f"y ~ {name}", COLUMN) for name in names}
    return benchmark(workflows, tasks, metrics=mae, baseline=False)


def test_friedman_and_nemenyi_are_rs():
    test = friedman_test(with_losses(LOSSES))
    assert (test.statistic, test.p_value) == pytest.approx((13.5, 0.003671132))
    assert (test.statistic, test.p_value) == pytest.approx(stats.friedmanchisquare(*LOSSES.T))
    assert test.critical_difference == pytest.approx(1.91484323)
    assert test.ranks.rows() == [("a", 1.25), ("b", 2.0), ("d", 3.0), ("c", 3.75)]
    pairs = test.pairs.filter(model_1="a")
    assert pairs["p.adjusted"].to_list() == pytest.approx(
        [0.74577235437, 0.087466386072, 0.004426398263]
    )
    assert pairs["better"].to_list() == [None, None, "a"]


def test_friedman_needs_every_workflow_on_every_task():
    with pytest.raises(DataError, match="'t2' lacks 'c', 'd'"):
        friedman_test(with_losses(LOSSES[:2]) + with_losses(LOSSES[2:3], "ab", first=2))
