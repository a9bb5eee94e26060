import io
import itertools

import matplotlib
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import inspection

from foldwise import *

matplotlib.use("Agg")

CARS, PENGUINS = datasets.mtcars(), datasets.penguins().drop_nulls()
FOREST = fit(rand_forest(trees=10), "mpg ~ wt + hp + qsec", CARS)
BIRDS = (
    recipe("species ~ bill_length + island + year")
    >> step_dummy("island")
    >> decision_tree()
    >> fit(PENGUINS)
)


def test_importance_of_a_line_is_what_theory_says():
    """Shuffling x adds 2 b^2 var(x) to the squared error."""
    data = datasets.linear300()
    fitted = fit(linear_reg(), "y ~ .", data)
    found = permutation_importance(fitted, data, metric=mse, times=200)
    slopes = dict(tidy(fitted).select("term", "estimate").iter_rows())
    expected = [2 * slopes[name] ** 2 * data[name].var(ddof=0) for name in ("x2", "x1")]
    assert found["importance"].to_list() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("metric", [None, roc_auc, mn_log_loss])
def test_importance_is_of_original_columns_and_positive_whatever_the_direction(metric):
    found = permutation_importance(BIRDS, PENGUINS.to_pandas(), metric=metric)
    assert set(found["variable"][:2]) == {"bill_length", "island"}
    assert found["importance"][1] > 0 == found["importance"][2]


def test_importance_on_splits_uses_the_held_out_rows():
    wf, folds = workflow("mpg ~ wt + qsec", nearest_neighbor()), vfold_cv(CARS, v=2)
    each = wf >> permutation_importance(folds, summarize=False)
    by_hand = permutation_importance(fit(wf, folds[1]), assessment(folds[1]))
    assert_frame_equal(each.filter(id="Fold2").drop("id"), by_hand)
    summary = permutation_importance(wf, folds)
    assert summary["importance"][0] == pytest.approx(
        each.filter(variable="wt")["importance"].mean()
    )


def test_partial_dependence_and_single_curves_are_scikit_learns():
    x, values = CARS.select("wt", "hp", "qsec").to_numpy(), [2.0, 3.0, 4.5]
    theirs = inspection.partial_dependence(
        extract_fit_engine(FOREST), x, [0], kind="both", method="brute", custom_values={0: values}
    )
    ours = partial_dependence(FOREST, CARS, {"wt": values}, ice=True)
    expected = np.concatenate([theirs["average"].ravel(), theirs["individual"].ravel()])
    np.testing.assert_allclose(ours[".estimate"], expected)


def test_partial_dependence_on_levels_gives_each_class():
    found = partial_dependence(BIRDS, PENGUINS, "island")
    dream = predict(BIRDS, PENGUINS.with_columns(island=pl.lit("Dream")), type="prob").mean()
    assert dict(found.filter(level="Dream").select(".target", ".estimate").rows()) == pytest.approx(
        dream.row(0, named=True)
    )


def by_definition(fitted, row, background, names):
    def worth(taken):
        return predict(fitted, background.with_columns(pl.lit(row[n]).alias(n) for n in taken))[
            ".pred"
        ].mean()

    orders = list(itertools.permutations(names))
    return {
        name: np.mean([worth(o[: o.index(name) + 1]) - worth(o[: o.index(name)]) for o in orders])
        for name in names
    }


@pytest.mark.parametrize(
    ("method", "tolerance"), [("exact", 1e-9), ("shap", 1e-5), ("sampled", 0.05)]
)
def test_shapley_values_follow_their_definition(method, tolerance):
    found = shapley(FOREST, CARS[17], CARS, method=method)
    expected = by_definition(FOREST, CARS.row(17, named=True), CARS, ["wt", "hp", "qsec"])
    assert dict(found[1:].select("variable", "contribution").rows()) == pytest.approx(
        expected, abs=tolerance
    )


@pytest.mark.parametrize("method", ["exact", "sampled"])
def test_shapley_values_add_up_to_the_prediction(method):
    logged = recipe("body_mass ~ sex + flipper_length") >> step_log("body_mass") >> linear_reg()
    for fitted, type in ((BIRDS, "prob"), (fit(logged, PENGUINS), "numeric")):
        new = PENGUINS[[5, 300]].cast({"sex": pl.String})
        parts = shapley(fitted, new, PENGUINS, method=method, background_size=20)
        sums = parts.pivot(".target", index=".row", values="contribution", aggregate_function="sum")
        assert_frame_equal(sums.drop(".row"), predict(fitted, new, type=type), abs_tol=1e-9)


def test_the_shap_extra_is_used_only_where_it_gives_the_same_thing():
    wine = datasets.wine()
    bare = workflow("type ~ .", rand_forest(trees=5))
    fast = shapley(fit(bare, wine), wine.head(1), wine)
    slow = shapley(
        fit(recipe("type ~ .") >> step_log("ash") >> rand_forest(trees=5), wine), wine.head(1), wine
    )
    assert (fast["method"][0], slow["method"][0]) == ("shap", "sampled")
    both = fast.join(slow, on=[".target", "variable"])
    np.testing.assert_allclose(both["contribution"], both["contribution_right"], atol=0.02)


def test_each_explanation_is_drawn():
    frames = [
        permutation_importance(FOREST, CARS),
        partial_dependence(FOREST, CARS, ["wt", "hp"], ice=5),
        partial_dependence(BIRDS, PENGUINS, "island"),
        shapley(FOREST, CARS.head(1), CARS),
        shapley(FOREST, CARS.head(3), CARS),
    ]
    for frame in frames:
        plot = autoplot(frame)
        plot.save(io.BytesIO(), format="png", dpi=20, verbose=False)
        assert len(plot.data) >= 3


def test_only_predictors_can_be_explained():
    with pytest.raises(DataError, match="among the predictors, needs 'disp'"):
        partial_dependence(FOREST, CARS, "disp")


def test_a_column_with_a_role_is_explained_if_steps_make_predictors_of_it():
    days = pl.date_range(pl.date(2020, 1, 1), pl.date(2020, 2, 9), eager=True)
    data = pl.DataFrame({"day": days, "id": range(40), "x": np.arange(40) % 3})
    data = data.with_columns(y=pl.col("x") + pl.col("id"))
    roles = (
        recipe("y ~ .") >> update_role("day", new_role="time") >> update_role("id", new_role="id")
    )
    fitted = roles >> step_date("day", features=["doy"]) >> linear_reg() >> fit(data)
    assert permutation_importance(fitted, data)["variable"].to_list() == ["day", "x"]
    parts = shapley(fitted, data.tail(1), data)
    assert parts["contribution"].to_list() == pytest.approx([20.475, 19.5, -0.975])


def test_importance_leaves_out_the_apparent_split():
    wf = workflow("mpg ~ wt", nearest_neighbor(neighbors=1))
    plain, apparent = (bootstraps(CARS, times=2, apparent=flag) for flag in (False, True))
    assert_frame_equal(permutation_importance(wf, apparent), permutation_importance(wf, plain))


def test_survival_is_explained_at_given_times():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 2))
    data = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "time": rng.exponential(np.exp(x[:, 0]))})
    data = data.with_columns(status=pl.col("b") < 1)
    fitted = fit(proportional_hazards(), "Surv(time, status) ~ .", data)

    def survival(rows):
        curves = predict(fitted, rows, type="survival", eval_time=0.5)[".pred"]
        return curves.explode().struct.field(".pred_survival")

    curve = partial_dependence(fitted, data, {"a": [1.0]}, eval_time=[0.5, 2])
    assert curve[".target"].to_list() == [".pred_survival_0.5", ".pred_survival_2"]
    assert curve[".estimate"][0] == pytest.approx(survival(data.with_columns(a=1.0)).mean())
    parts = shapley(fitted, data.head(1), data, eval_time=0.5)
    assert parts["contribution"].sum() == pytest.approx(survival(data)[0])


def test_shuffling_a_group_reaches_the_thresholds_that_it_picks():
    rng = np.random.default_rng(0)
    g, y = rng.integers(2, size=(2, 400))
    data = pl.DataFrame({"g": g, "x": y + 2 * g + rng.normal(0, 0.1, 400), "y": y == 1})
    wf = recipe("y ~ .") >> step_rm("g") >> logistic_reg() >> adjust_equalized_odds("g")
    found = permutation_importance(fit(wf, data), data, metric=accuracy, features=["g"])
    # Half of the rows get the other group's threshold, which is right for half of them.
    assert found["importance"][0] == pytest.approx(0.25, abs=0.05)
