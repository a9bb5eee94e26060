import io

import matplotlib
import polars as pl
import pytest

from foldwise import *

matplotlib.use("Agg")

CARS, TWO, FOUR = datasets.mtcars(), datasets.two_class_example(), datasets.hpc_cv().head(700)
FOLDS = vfold_cv(CARS, v=3)
NET = workflow(
    "mpg ~ .", linear_reg(penalty=tune(0.01, 1, log=True), mixture=tune(), engine="glmnet")
)
KNN = workflow("mpg ~ .", nearest_neighbor(neighbors=tune(1, 9), weight_func=tune()))


def drawn(plot):
    plot.save(io.BytesIO(), format="png", dpi=20, verbose=False)
    return plot.data


def test_a_crossed_grid_is_drawn_as_curves_of_its_means():
    tuned = tune_grid(NET, FOLDS, grid=grid_regular(levels={"penalty": 4, "mixture": 2}))
    data = drawn(autoplot(tuned, metric="rmse"))
    expected = collect_metrics(tuned).filter(pl.col(".metric") == "rmse")
    assert data["x"].tolist() == expected["penalty"].to_list()
    assert data["y"].tolist() == expected["mean"].to_list()
    assert data["color"].nunique() == 2


@pytest.mark.parametrize(
    ("type", "points"), [(None, 24), ("splits", 36), ("points", 6), ("race", 18)]
)
def test_any_grid_can_be_drawn(type, points):
    assert len(drawn(autoplot(tune_grid(KNN, FOLDS, grid=6), type))) == points


def test_resampling_is_drawn_split_by_split():
    result = fit_resamples(workflow("mpg ~ wt", linear_reg()), FOLDS, metrics=rmse)
    assert drawn(result >> autoplot)["x"].tolist() == result[".estimate"].to_list()


@pytest.mark.parametrize(
    "curve", [roc_curve, pr_curve, gain_curve, lift_curve, calibration_curve, threshold_perf]
)
def test_curves_are_drawn(curve):
    frame = curve(TWO, "truth", "Class1")
    assert len(drawn(autoplot(frame))) == frame.height


def test_classes_get_panels_and_groups_get_colours():
    data = drawn(autoplot(roc_curve(FOUR, "obs", "VF", "F", "M", "L", by="Resample")))
    assert (data["panel"].nunique(), data["color"].nunique()) == (4, 3)


def test_a_split_list_shows_each_row_held_out_once():
    data = drawn(autoplot(FOLDS))
    assert sorted(data[data["fill"] == "Assessment"]["x"]) == list(range(32))


def test_users_text_is_never_read_as_code_or_mathematics():
    odd = pl.DataFrame({"t": ["$\\bad{$", "1/0", "1/0"], "p": ["1/0", "1/0", "$\\bad{$"]})
    assert drawn(autoplot(conf_mat(odd, "t", "p")))["fill"].sum() == 3


def test_an_unknown_frame_is_refused():
    with pytest.raises(ArgumentError, match="no plot for a frame of 'mpg'"):
        autoplot(CARS)


@pytest.mark.parametrize("type", ["performance", "parameters", "pareto"])
def test_the_course_of_a_search_is_drawn(type):
    searched = tune_search(NET, FOLDS, search=random_search(4))
    assert len(drawn(autoplot(searched, type))) >= 4


@pytest.mark.parametrize(
    ("type", "points"), [("performance", 5), ("marginals", 10), ("points", 5), (None, 5)]
)
def test_the_points_of_an_optimisation_are_drawn(type, points):
    space = {"x": tune(0.0, 2.0), "y": tune(0.0, 2.0)}
    found = optimize(lambda x, y: {"near": x + y, "far": -x}, space, search=random_search(5))
    assert len(drawn(autoplot(found, type))) == points


def test_a_feature_search_is_drawn_by_the_number_of_features():
    path = select_features(workflow("mpg ~ wt + hp + qsec", linear_reg()), FOLDS, metrics=rmse)
    assert set(drawn(autoplot(path))["x"]) >= {1, 2}


def test_a_set_draws_one_of_its_workflows_by_id():
    results = workflow_map(as_workflow_set(knn=KNN), resamples=FOLDS, grid=3)
    own = autoplot(extract_workflow_set_result(results, "knn"), metric="rmse")
    assert drawn(autoplot(results, id="knn", metric="rmse")).equals(own.data)


def test_an_option_that_a_frames_plot_lacks_is_named():
    with pytest.raises(ArgumentError, match=r"autoplot\(\) has no argument 'top'"):
        autoplot(roc_curve(TWO, "truth", "Class1"), top=3)
