import numpy as np
import polars as pl
import pytest
from sklearn.naive_bayes import GaussianNB

from foldwise import *
from tests.models.rows import matrix_of, numbers, rows_of, simulated


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (discrim_linear(), [0.056903328969, 0.008911466633, 0.232333340634]),
        (discrim_quad(), [0.019789379095, 0.003027322583, 0.183251949855]),
    ],
)
def test_discriminants_give_the_numbers_of_mass_in_any_units(spec, expected):
    wine = datasets.wine().with_columns(pl.col("malic") * 1e-6)

    fitted = fit(spec, "type ~ alcohol + malic", wine)

    np.testing.assert_allclose(predict(fitted, wine[[21, 69, 130]], type="prob")[:, 0], expected)


def test_a_linear_discriminant_of_two_classes_is_that_of_mass():
    cars = datasets.mtcars()

    ours = predict(fit(discrim_linear(), "am ~ wt + hp", cars), cars[[0, 14, 30]], type="prob")

    np.testing.assert_allclose(ours[".pred_0"], [0.31029140247, 0.99967708191, 0.09834261318])


def test_a_singular_covariance_asks_for_the_penalty_that_cures_it():
    data = simulated("classification").with_columns(e=pl.col("a") * 2)

    with pytest.raises(DataError, match="`penalty`"):
        fit(discrim_quad(), "y ~ .", data)
    assert predict(fit(discrim_quad(penalty=0.1), "y ~ .", data), data).height == 120


def test_naive_bayes_on_levels_is_e1071s_and_ignores_a_new_level():
    cars = datasets.mtcars().with_columns(pl.col("cyl", "gear").cast(pl.Int8).cast(pl.String))
    fitted = fit(naive_bayes(), "am ~ cyl + gear", cars)

    ours = predict(fitted, cars[[0, 4, 30]], type="prob")
    unseen = predict(fitted, cars.with_columns(gear=pl.lit("9")), type="prob")

    np.testing.assert_allclose(ours[".pred_0"], [0.3132530120, 0.9997889334, 0.0153603781])
    np.testing.assert_allclose(unseen, predict(fit(naive_bayes(), "am ~ cyl", cars), cars, "prob"))


def test_naive_bayes_on_numbers_is_gaussian_and_ignores_a_constant():
    data = simulated("classification")
    rows = rows_of(data)
    theirs = GaussianNB(var_smoothing=0).fit(matrix_of(rows), rows.truth())

    ours = naive_bayes().fit_rows(rows_of(data.with_columns(e=1.0)))

    moved = rows_of(data.with_columns(e=1e6))
    np.testing.assert_allclose(
        numbers(ours, moved), theirs.predict_proba(matrix_of(rows)), atol=1e-7
    )


def test_pls_with_every_component_is_least_squares():
    data = simulated("regression").with_columns(e=pl.col("a") + pl.col("b"))

    ours = predict(fit(pls(num_comp=50), "y ~ .", data), data)

    np.testing.assert_allclose(ours, predict(fit(linear_reg(), "y ~ . - e", data), data))


@pytest.mark.parametrize("spec", [mlp(penalty=0.1, epochs=15), gaussian_process(), pls()])
def test_units_do_not_matter(spec):
    data = simulated("regression", 60)
    other = data.with_columns(pl.col("a") * 1024, pl.col("y") * 4096)

    usual, stretched = (predict(fit(spec, "y ~ .", d), d)[".pred"] for d in (data, other))

    np.testing.assert_allclose(stretched / 4096, usual, rtol=1e-6)


def test_a_learn_rate_trains_by_adam_for_all_the_epochs():
    spec = mlp(learn_rate=0.01, epochs=30, activation="relu")

    network = extract_fit_engine(fit(spec, "y ~ .", simulated("classification")))[-1]

    assert (network.solver, network.n_iter_) == ("adam", 30)


def test_a_linear_discriminant_does_not_silently_drop_a_perfect_predictor():
    data = simulated("classification").with_columns(e=pl.col("y").to_physical())

    with pytest.raises(DataError, match="would ignore 'e'"):
        fit(discrim_linear(), "y ~ .", data)
    shrunk = fit(discrim_linear(penalty=0.01), "y ~ .", data)
    assert (predict(shrunk, data)[".pred_class"] == data["y"]).all()
