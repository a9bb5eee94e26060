"""`tidy` and `glance` of a fit. The numbers are from R 4.4.3, with broom and nnet."""

import math

import polars as pl
import pytest

from foldwise import (
    SpecError,
    add_case_weights,
    datasets,
    decision_tree,
    extract_fit_engine,
    extract_fit_parsnip,
    fit,
    glance,
    linear_reg,
    logistic_reg,
    multinom_reg,
    poisson_reg,
    proportional_hazards,
    tidy,
    workflow,
)

CARS = datasets.mtcars().with_columns(w=pl.col("carb") - 1)
LM = "r.squared adj.r.squared sigma statistic p.value df logLik AIC BIC deviance df.residual nobs"
GLM = "null.deviance df.null logLik AIC BIC deviance df.residual nobs"


def fitted(formula, model, weights=None):
    wf = workflow(formula, model)
    return fit(add_case_weights(wf, weights) if weights else wf, CARS)


def test_lm_intervals_are_those_of_r():
    table = tidy(fitted("mpg ~ wt + hp", linear_reg()), conf_int=True, conf_level=0.9)
    assert table["conf.low"].to_list() == pytest.approx([34.510727, -4.95292532, -0.04711557])
    assert table["conf.high"].to_list() == pytest.approx([39.9438132, -2.80273616, -0.01643032])


def test_odds_ratios_have_the_intervals_of_confint_default_and_keep_their_errors():
    table = tidy(fitted("am ~ wt", logistic_reg()), conf_int=True, exponentiate=True)
    row = table.select("estimate", "std.error", "conf.low", "conf.high").row(1)
    assert row == pytest.approx((0.0178818336, 1.43652774, 0.00107062509, 0.298666617))


def test_multinomial_intervals_and_deviance_are_those_of_nnet():
    model = fitted("gear ~ wt", multinom_reg())
    low = tidy(model, conf_int=True)["conf.low"].to_list()
    assert low == pytest.approx([2.056959, -6.162878, 0.699629, -6.300143], rel=1e-5)
    assert glance(model).select("deviance", "AIC").row(0) == pytest.approx((44.648162, 52.648162))


@pytest.mark.parametrize(
    ("formula", "model", "weights", "names", "values"),
    [
        ("mpg ~ wt + hp", linear_reg(), None, LM, [0.82678545, 0.81483962, 2.5934118, 69.211213,
            9.1090544e-12, 2, -74.326169, 156.65234, 162.51528, 195.04775, 29, 32]),
        ("mpg ~ wt + hp", linear_reg(), "w", LM, [0.83439319, 0.81933803, 2.860433, 55.422391,
            2.5695672e-9, 2, -51.839415, 111.67883, 116.55433, 180.00569, 22, 25]),
        ("am ~ wt", logistic_reg(), None, GLM,
            [43.229733, 31, -9.5880424, 23.176085, 26.107557, 19.176085, 30, 32]),
        ("gear ~ wt", poisson_reg(), None, GLM,
            [4.463362, 31, -52.174489, 108.34898, 111.28045, 2.8792453, 30, 32]),
        # R's BIC() of a glm counts the rows of weight 0, which its nobs() does not.
        ("vs ~ wt", logistic_reg(), "w", GLM,
            [56.343819, 24, -24.822443, 53.644887, 49.644887 + math.log(25**2),
            49.644887, 23, 25]),
    ],
)  # fmt: skip
def test_glance_is_that_of_broom(formula, model, weights, names, values):
    summary = glance(fitted(formula, model, weights))
    assert summary.columns == names.split()
    assert list(summary.row(0)) == pytest.approx(values, rel=1e-6, abs=0)


def test_a_fit_through_every_point_has_no_sigma_and_no_intervals():
    model = fit(linear_reg(), "mpg ~ wt", CARS[1:3])
    assert glance(model).select("r.squared", "sigma", "p.value").row(0) == (1, None, None)
    assert tidy(model, conf_int=True)["conf.low"].null_count() == 2


@pytest.mark.parametrize("extract", [extract_fit_parsnip, extract_fit_engine])
def test_the_parts_of_a_fit_answer_as_it_does(extract):
    model = fitted("mpg ~ wt", linear_reg())
    assert tidy(extract(model), conf_int=True).equals(tidy(model, conf_int=True))
    assert glance(extract(model)).equals(glance(model))


def test_a_model_with_nothing_to_give_says_so():
    tree = fitted("mpg ~ wt", decision_tree())
    with pytest.raises(SpecError, match="no standard errors"):
        tidy(tree, conf_int=True)
    with pytest.raises(SpecError, match="no coefficients"):
        tidy(tree, exponentiate=True)
    with pytest.raises(SpecError, match='"lm" or "glm"'):
        glance(tree)


def test_cox_intervals_use_the_robust_errors_where_there_are_any():
    rats = datasets.rats().with_columns(w=0.5 + pl.col("litter") % 3)
    plain = workflow("Surv(time, status) ~ rx", proportional_hazards())
    for wf, ends in (
        (plain, (0.108543344603, 1.31893026398)),
        (plain >> add_case_weights("w"), (-0.0272402393475, 1.37337609334)),
    ):
        table = tidy(fit(wf, rats), conf_int=True)
        assert table.select("conf.low", "conf.high").row(0) == pytest.approx(ends)
