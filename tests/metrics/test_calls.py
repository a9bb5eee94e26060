"""Calling metrics: events, names, missing values, sets, users' functions and mistakes."""

import pickle
from collections.abc import Sequence

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from attrs import evolve
from sklearn.metrics import median_absolute_error

from foldwise import *
from foldwise.core.modes import Task
from foldwise.core.supervised import CLASSIFICATION, NUMERIC, REGRESSION
from foldwise.metrics import define
from foldwise.metrics.kinds import NUMBERS, Variant
from foldwise.metrics.sets import DEFAULT_METRICS, as_metric_set

pytestmark = pytest.mark.filterwarnings("error")

DATA = pl.DataFrame(
    {
        "y": ["yes", "yes", "no", "no", "yes"],
        ".pred_class": ["yes", "no", "no", "yes", "yes"],
        ".pred_yes": [0.9, 0.4, 0.2, 0.6, 0.7],
        ".pred_no": [0.1, 0.6, 0.8, 0.4, 0.3],
        "p": [0.9, 0.4, 0.2, 0.6, 0.7],
        "w": [1, 2, 3, 4, 5],
    }
)
UNTOLD = Task(CLASSIFICATION, ("y",), ("no", "yes"))


def values(result):
    return result[".estimate"].to_list()


def names(metrics):
    return [metric.name for metric in metrics.metrics]


def test_the_event_is_asked_for_before_any_fitting_only_where_it_matters():
    free = metric_set(accuracy, kap, mcc, bal_accuracy, j_index, roc_auc, brier_class, gain_capture)

    assert len(free.scorers(UNTOLD)) == 8
    for metric in (sens, spec, precision, f_meas, npv, fomr, pr_auc, average_precision):
        with pytest.raises(SpecError, match="set_event"):
            metric_set(accuracy, metric).scorers(UNTOLD)


def test_a_lone_column_names_the_event():
    assert values(roc_auc(DATA, "y", ".pred_no")) == values(roc_auc(DATA, "y", ".pred_yes"))
    assert pr_auc(DATA, "y", ".pred_no").equals(pr_auc(DATA, "y", event="no"))
    assert pr_auc_vec(DATA["y"], DATA.to_pandas()[".pred_no"]) == pr_auc_vec(
        DATA["y"], DATA[".pred_no"].to_list(), event="no"
    )
    assert values(metric_set(sens, roc_auc)(DATA, "y", ".pred_no")) == [0.5, 5 / 6]


@pytest.mark.parametrize(
    ("truth", "column"),
    [(pl.Boolean, ".pred_False"), (pl.Boolean, ".pred_0"), (pl.Int8, ".pred_0"), (pl.Float64, "0")],
)
def test_a_column_named_for_the_non_event_is_read_as_such(truth, column):
    data = pl.DataFrame({"y": (DATA["y"] == "yes").cast(truth), column: DATA[".pred_no"]})

    assert values(roc_auc(data, "y", column)) == [5 / 6]


def test_probability_columns_can_be_selected():
    expected = brier_class(DATA, "y", ".pred_yes")

    for selector in (cs.ends_with("_yes", "_no"), starts_with(".pred_") - ".pred_class"):
        assert values(brier_class(DATA, "y", selector)) == pytest.approx(values(expected))


def test_a_class_that_these_rows_lack_keeps_its_column():
    data = datasets.hpc_cv().filter(pl.col("obs") != "F")
    text = data.with_columns(pl.col("obs", "pred").cast(pl.String))

    for metric, columns in [(brier_class, ["L", "VF", "M", "F"]), (precision, "pred")]:
        found, expected = metric(text, "obs", columns), metric(data, "obs", columns)
        assert values(found) == pytest.approx(values(expected))
    only_yes = DATA.filter(y="yes")
    for column in (".pred_yes", ".pred_no"):
        assert values(brier_class(only_yes, "y", column)) == pytest.approx([0.46 / 3])


def test_a_matrix_is_in_the_order_of_the_classes():
    matrix = DATA[".pred_no", ".pred_yes"].to_numpy()

    assert roc_auc_vec(DATA["y"].to_numpy(), matrix) == 5 / 6
    assert roc_auc_vec(DATA["y"].to_list(), matrix.tolist()) == 5 / 6


def test_labels_match_by_value_whatever_their_type():
    truth = pd.Series(["b", "a", "a"], dtype=pd.CategoricalDtype(["b", "a"]))

    assert accuracy_vec(truth, pl.Series(["b", "a", "b"], dtype=pl.Enum(["a", "b"]))) == 2 / 3
    assert sens_vec([True, True, False], np.array([1, 0, 0])) == 0.5
    assert sens_vec([1.0, 1.0, 0.0], [True, False, False]) == 0.5
    assert sens_vec(["1", "1", "0"], [1, 0, 0]) == 0.5
    assert accuracy_vec([2, 7, 7], [2, 7, 9]) == 2 / 3


def test_one_class_against_the_rest():
    data = datasets.hpc_cv()
    as_booleans = sens_vec(data["obs"] == "M", data["pred"] == "M")

    assert values(sens(data, "obs", "pred", event="M", estimator="binary")) == [as_booleans]
    with pytest.warns(FoldwiseWarning, match="has no effect"):
        sens(data, "obs", "pred", event="M")


def test_odd_column_names_are_literal():
    data = pl.DataFrame({"^a$": [1.0, 2.0], "*": [2.0, 4.0], "é g": ["u", "v"], "^w$": [1, 1]})

    assert values(mae(data, "^a$", "*", by=["é g", "^w$"], case_weights="^w$")) == [1, 2]
    assert roc_curve(data.with_columns(y=pl.Series([0, 1])), "y", "*", by="^w$").height == 4
    assert values(disparity(mae, by="^a$")(data, "^a$", "*", by="^w$")) == [1]
    assert values(classification_cost(data, "^a$", "^w$")) == [0.5]


@pytest.mark.parametrize("gap", [None, np.nan])
def test_missing_predictions_are_an_error_unless_removed(gap):
    for truth, name in [([1, 2, 3], "guess"), ([None, 2, 3], ".pred"), ([None, 2, 3], "estimate")]:
        data = pl.DataFrame({"y": truth, name: [2.0, 3.0, gap]})
        with pytest.raises(DataError, match=r"1 row with no prediction.*na_rm=True"):
            mae(data, "y", name)
        assert values(mae(data, "y", name, na_rm=True)) == [1]
    with pytest.raises(DataError, match="no prediction"):
        mae_vec([None, 2, 3], [2.0, 3.0, gap])


def test_two_measurements_that_both_have_gaps_are_compared_in_pairs():
    with pytest.warns(FoldwiseWarning, match="2 rows with no prediction"):
        assert values(rmse(datasets.pima(), "triceps", "mass")) == pytest.approx([8.8046074968])
    with pytest.raises(DataError, match="no truth"):
        rmse(datasets.pima(), "triceps", "mass", na_rm=False)


def test_only_the_pandas_columns_that_are_named_are_converted():
    data = pl.DataFrame({"y": [1.0, 2.0], "p": [2.0, 5.0], "g": ["a", "b"]}).to_pandas()

    assert values(mae(data, "y", starts_with("p"))) == [2]
    data["unreadable"] = ["a", 1]
    assert values(data >> disparity(mae, by="g")("y", "p")) == [2]


@pytest.mark.parametrize(
    "table",
    [
        conf_mat("y", "guess") >> tidy(),
        threshold_perf("y", "p", by="g"),
        *(f("y", "p") for f in (roc_curve, pr_curve, gain_curve, lift_curve, calibration_curve)),
    ],
    ids=repr,
)
def test_curves_and_tables_convert_only_the_pandas_columns_that_are_named(table):
    truth, p = [True, False, True, False], np.array([0.9, 0.6, 0.4, 0.1])
    data = pl.DataFrame({"y": truth, "p": p, "guess": p > 0.5, "g": list("aabb")})

    assert table(data.to_pandas().assign(unreadable=["a", 1] * 2)).equals(table(data))


MISTAKES = {
    "Did you mean 'beta'": lambda: f_meas(beat=2),
    "Did you mean 'case_weights'": lambda: rmse("y", "p", case_weight="w"),
    "`beta` to be a number above 0": lambda: f_meas(beta=-1),
    "cannot tune": lambda: f_meas(beta=tune()),
    "`estimator` to be one of": lambda: roc_auc(estimator="micro"),
    "needs the column that holds the truth": lambda: DATA >> rmse,
    "go in that same call": lambda: rmse(by="g"),
    "`_vec` twin": lambda: rmse([1.0], [2.0]),
    "one length": lambda: rmse_vec([1, 2], [1]),
    "no rows with a known truth": lambda: rmse_vec([np.nan, np.nan], np.ones(2)),
    "Did you mean '.pred_yes'": lambda: roc_auc(DATA, "y", ".pred_ye"),
    "cannot tell whether 'p'": lambda: roc_auc(DATA, "y", "p"),
    "holds the probability of 'no'": lambda: roc_auc(DATA, "y", ".pred_no", event="yes"),
    "the classes are 'no', 'yes'": lambda: sens(DATA, "y", event="Yes"),
    "one probability column for each": lambda: roc_auc(DATA, "y", "p", ".pred_no"),
    "but got '.pred_no', '.pred_yes', 'p'": lambda: roc_auc(
        DATA, "y", ".pred_no", ".pred_yes", "p"
    ),
    "needs classes": lambda: accuracy_vec([1, np.inf], [1, 2]),
    "not predicted classes": lambda: roc_auc(DATA, "y", ".pred_class"),
    "got fractions": lambda: accuracy(DATA, "y", "p"),
    "needs numbers in 'y'": lambda: rmse(DATA, "y", "p"),
    "between 0 and 1": lambda: brier_class(DATA, "y", "w", event="yes"),
    "same labels": lambda: accuracy_vec(["yes", "no"], [1, 0]),
    "found 'No', 'Yes'": lambda: accuracy_vec(["yes", "no"], ["Yes", "No"]),
    "not negative": lambda: rmse_vec([1, 2], [1, 2], case_weights=[1, -1]),
    "no case weight": lambda: rmse_vec([1, 2], [1, 2], case_weights=[1, None]),
    "has a cost for 'Yes'": lambda: classification_cost(DATA, "y", costs={"Yes": {"no": 1}}),
    "one finite cost": lambda: classification_cost(costs={"yes": {"no": np.inf}}),
    "metrics of one mode": lambda: metric_set(rmse, accuracy),
    "at least one": lambda: metric_set(),
    "no quotes": lambda: metric_set("rmse"),
    "no argument 'event'": lambda: metric_set(rmse, event="yes"),
    "Give it in one place": lambda: metric_set(sens, event="yes")(DATA, "y", event="no"),
    "is for regression": lambda: metric_set(rmse).scorers(UNTOLD),
    "`direction` to be one of": lambda: new_metric(max_gap, kind="numeric", direction="min"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_get_a_message(message):
    with pytest.raises(FoldwiseError) as caught:
        MISTAKES[message]()
    assert message in str(caught.value)


def test_options_reach_the_members_that_have_not_set_them():
    metrics = metric_set(metric_set(sens(event="no"), spec), f_meas(beta=1), event="yes", beta=2)

    assert metrics == as_metric_set(
        [sens(event="no"), spec(event="yes"), f_meas(beta=1, event="yes")]
    )
    assert pickle.loads(pickle.dumps(metrics)) in {metrics}
    assert metric_set(rmse).with_options(event="yes") == as_metric_set(rmse)
    assert repr(metric_set(rmse, huber_loss(delta=2))) == "metric_set(rmse, huber_loss(delta=2.0))"


def test_twins_never_share_a_name():
    assert names(metric_set(f_meas, f_meas(beta=2), f_meas)) == ["f_meas", "f_meas_beta_2"]
    assert names(metric_set(f_meas(beta=0.5, name="half"), f_meas)) == ["half", "f_meas"]
    with pytest.raises(SpecError, match="name="):
        metric_set(classification_cost, classification_cost(costs={"a": {"b": 2}}))


def test_the_defaults_are_tunes():
    assert names(DEFAULT_METRICS["regression"]) == ["rmse", "rsq"]
    assert names(DEFAULT_METRICS["classification"]) == ["accuracy", "roc_auc", "brier_class"]
    assert values(DEFAULT_METRICS["classification"](DATA, "y")) == pytest.approx(
        [0.6, 5 / 6, 0.172]
    )


def test_a_kind_can_give_a_number_for_each_value_of_an_option():
    def variants(options, where):
        return [Variant(NUMERIC, {".within": at}, {"at": at}) for at in options["within"]]

    @define.metric(evolve(NUMBERS, variants=variants, options={"within": Sequence}), "maximize")
    def near(truth, estimate, *, at):
        return np.mean(np.abs(estimate - truth.values) <= at, axis=-1)

    metrics = metric_set(near, mae, within=np.array([1.0, 5.0]))

    assert metrics(pl.DataFrame({"y": [0, 0], ".pred": [1, 3]}), "y").rows() == [
        ("near", "standard", 1, 0.5),
        ("near", "standard", 5, 1),
        ("mae", "standard", None, 2),
    ]


def max_gap(truth, estimate, scale=1):
    estimate -= truth
    return scale * np.abs(estimate).max()


def test_a_users_function_gets_copies_and_has_options():
    metric = new_metric(max_gap, kind="numeric", direction="minimize")
    estimate = np.array([2.0, 9.0])

    assert cloudpickle.loads(cloudpickle.dumps(metric(scale=2))).vec([1, 2], estimate) == 14
    assert estimate.tolist() == [2, 9]
    with pytest.raises(SpecError, match="ignore the case weights"):
        metric_set(metric).scorers(Task(REGRESSION, ("y",)), weighted=True)


def test_a_users_function_sees_labels_and_what_it_names():
    def found(truth, estimate):
        return np.mean(estimate[truth == "yes"] == "yes")

    def brier(truth, estimate, event, case_weights):
        return np.average(((truth == event) - estimate) ** 2, weights=case_weights)

    def hits(truth, estimate, levels):
        return np.mean(np.array(levels)[estimate.argmax(axis=1)] == truth)

    own_brier = new_metric(brier, kind="prob", direction="minimize")
    weighted = brier_class(DATA, "y", case_weights="w")
    hpc = datasets.hpc_cv()

    assert values(new_metric(found, kind="class", direction="maximize")(DATA, "y")) == [2 / 3]
    assert values(own_brier(DATA, "y", event="no", case_weights="w")) == pytest.approx(
        values(weighted)
    )
    own_accuracy = new_metric(hits, kind="prob", direction="maximize")
    assert values(own_accuracy(hpc, "obs", cs.float())) == values(accuracy(hpc, "obs", "pred"))


def test_scikit_learns_functions_serve_as_they_are():
    metric = new_metric(median_absolute_error, kind="numeric", direction="minimize", name="medae")

    assert pickle.loads(pickle.dumps(metric)) == metric
    assert metric.vec([0, 0, 0], [1, 2, 9], case_weights=[1, 1, 9]) == 9


def test_a_users_function_must_give_one_number():
    metric = new_metric(lambda t, e: t - e, kind="numeric", direction="zero")

    with pytest.raises(SpecError, match="one number"):
        metric.vec([1, 2], [1, 2])


def test_probabilities_that_do_not_add_up_get_a_warning():
    with pytest.warns(FoldwiseWarning, match="add up to 1"):
        mn_log_loss_vec([0, 1, 2], np.full((3, 3), 0.9))
