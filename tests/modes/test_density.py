"""Densities, against R's `density`, scipy, numpy and numerical integration."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import gaussian_kde

from foldwise import *

pytestmark = pytest.mark.filterwarnings("error")

RAIN = datasets.precip()
X = RAIN["precip"].to_numpy()
SILVERMAN = 3.84789224259
# density(precip, kernel = k, n = 2^18, from = -40, to = 120) at 10.03, 36.03 and 60.03.
R = {
    "gaussian": [0.0109880759897, 0.0340319466971, 0.00545416554176],
    "epanechnikov": [0.0116468695746, 0.0347266100653, 0.00547411899569],
    "triangular": [0.0109959564073, 0.0346634779955, 0.00553694394058],
    "rectangular": [0.011789112734, 0.0353673382021, 0.00535868760638],
    "biweight": [0.0113909549417, 0.0342984931854, 0.00539455246],
}
# With this bandwidth, the rectangle's sides lie between the points that are summed over below.
MODELS = [density_histogram(), *(density_kernel(kernel=k, bandwidth=12**0.5) for k in R)]


def at(fitted, x, type="density"):
    return predict(fitted, pl.DataFrame({"precip": x}), type=type)[f".pred_{type}"].to_numpy()


@pytest.mark.parametrize("kernel", R)
def test_kernels_are_those_of_r(kernel):
    fitted = fit(density_kernel(kernel=kernel, background=0), "~ precip", RAIN)

    assert tidy(fitted)["bandwidth"].item() == pytest.approx(SILVERMAN)
    # R bins the data, so it is only this exact.
    assert_allclose(at(fitted, [10.03, 36.03, 60.03]), R[kernel], rtol=1e-4)


def test_the_plain_histogram_is_numpys():
    heights, edges = np.histogram(X, "sturges", density=True)

    fitted = fit(density_histogram(background=0), "~ precip", RAIN)

    assert_allclose(at(fitted, [0.0, *edges, 70.0]), [0, *heights, heights[-1], 0])
    assert_allclose(extract_quantiles(fitted, [0, 1])[".quantile"], [X.min(), X.max()])


@pytest.mark.parametrize("spec", MODELS, ids=repr)
def test_cdf_quantiles_and_moments_are_those_of_the_density(spec):
    fitted, step = fit(spec, "~ precip", RAIN), 0.1
    grid = np.arange(-150, 220, step) + step / 2
    mass = at(fitted, grid) * step
    gaps = grid - grid @ mass
    variance = gaps**2 @ mass
    shape = [gaps**3 @ mass / variance**1.5, gaps**4 @ mass / variance**2 - 3]

    assert mass.sum() == pytest.approx(1, abs=1e-3)
    assert_allclose(at(fitted, grid[::200] + step / 2, "cdf"), mass.cumsum()[::200], atol=1e-3)
    assert_allclose(tidy(fitted).row(0)[1:3], [grid @ mass, variance], rtol=2e-3)
    assert_allclose(tidy(fitted).row(0)[3:5], shape, atol=5e-3)
    levels = [1e-4, 0.5, 0.9]
    assert_allclose(at(fitted, extract_quantiles(fitted, levels)[".quantile"], "cdf"), levels)


@pytest.mark.parametrize("spec", MODELS, ids=repr)
def test_by_default_no_value_is_impossible(spec):
    assert np.isfinite(at(fit(spec, "~ precip", RAIN), [-1e4, 1e6], "log_density")).all()


def test_an_impossible_value_costs_an_infinite_loss_and_cannot_win():
    wf = workflow("~ precip", density_histogram(background=tune([0.0, 1.0])))

    tuned = tune_grid(wf, vfold_cv(RAIN, v=3), grid=2)

    assert show_best(tuned)["background"].to_list() == [1, 0]
    assert show_best(tuned)["mean"][1] == np.inf


def test_the_loss_is_of_held_out_rows():
    split, spec = initial_split(RAIN), density_kernel(bandwidth=2, adjust=2)
    train, test = training(split)["precip"], testing(split)
    expected = -gaussian_kde(train, 4 / train.std()).logpdf(test["precip"]).mean()

    result = fit_resamples(workflow("~ precip", spec), split)
    scored = augment(fit(spec, "~ precip", training(split)), test)

    assert result[".estimate"].item() == pytest.approx(expected)
    assert log_loss_density(scored, "precip")[".estimate"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "spec", [density_kernel(bandwidth=3), density_histogram(bins=5, background=0)]
)
def test_whole_weights_are_copies(spec):
    data = RAIN.with_columns(w=pl.int_range(pl.len()) % 3)
    copies = pl.DataFrame({"precip": X.repeat(data["w"])})

    fitted = fit(workflow("~ precip", spec) >> add_case_weights("w"), data)

    assert_allclose(at(fitted, X), at(fit(spec, "~ precip", copies), X))


def test_the_default_range_of_bandwidths_follows_the_unit():
    wf = workflow("~ precip", tuning_space(density_kernel()))

    inches, thousandths = (tune_grid(wf, apparent(RAIN * unit), grid=3) for unit in (1, 1000))

    assert SILVERMAN / 5.001 < inches["bandwidth"].min() < SILVERMAN < inches["bandwidth"].max()
    assert_allclose(thousandths["bandwidth"], inches["bandwidth"] * 1000)
    assert_allclose(thousandths[".estimate"], inches[".estimate"] + np.log(1000))


@pytest.mark.parametrize(
    "steps",
    [
        step_log("precip"),
        step_normalize(all_predictors()),
        step_mutate(cm=pl.col("precip") * 2.54) >> step_rm("precip"),
    ],
)
def test_steps_that_change_the_column_are_refused(steps):
    with pytest.raises(SpecError, match="makes or changes"):
        fit_resamples(recipe("~ precip") >> steps >> density_kernel(), vfold_cv(RAIN, v=2))


def test_a_step_that_changes_only_held_out_values_is_refused():
    gappy = RAIN.with_columns(pl.when(pl.int_range(pl.len()) < 68).then("precip"))
    wf = recipe("~ precip") >> step_impute_mean("precip") >> density_kernel()

    with pytest.raises(SpecError, match="makes or changes"):
        fit_resamples(wf, make_splits(gappy, list(range(60))))


def test_other_mistakes_are_refused():
    with pytest.raises(DataError, match="one numeric column"):
        fit(density_kernel(), "~ .", datasets.mtcars())
    with pytest.raises(DataError, match="only one value"):
        fit(density_histogram(), "~ precip", RAIN * 0)
    with pytest.raises(ArgumentError, match="between 0 and 1"):
        extract_quantiles(fit(density_kernel(), "~ precip", RAIN), 50)
    with pytest.raises(SpecError, match="density_kernel"):
        extract_quantiles(fit(linear_reg(), "mpg ~ wt", datasets.mtcars()))
