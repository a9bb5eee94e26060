import pickle

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from foldwise import *
from tests.compose.spies import Spy, given_probability


def unequal(n=3000, seed=0):
    """Groups that differ in base rate, and in how well `p` ranks them."""
    rng = np.random.default_rng(seed)
    g = rng.integers(3, size=n)
    y = (rng.random(n) < np.array([0.2, 0.4, 0.55])[g]).astype(int)
    p = expit(y * np.array([1.2, 2.0, 3.0])[g] + rng.normal(size=n) + g - 2.5)
    return pl.DataFrame({"row": np.arange(n), "p": p, "g": np.array(["a", "b", "c"])[g], "y": y})


DATA = unequal()
SCORED = recipe("y ~ row + p") >> Spy(given_probability).model >> set_mode("classification")


def test_reweighing_gives_the_weights_of_kamiran_and_calders():
    # The ten applicants of their paper's running example.
    data = pl.DataFrame({"sex": list("mmmmmfffff"), "y": list("++++---+-+"), "x": range(10)})
    found = recipe("y ~ x") >> step_reweigh("sex") >> prep(data) >> tidy(number=1)
    weights = {(group, y): w for group, y, w in found["group", "class", "weight"].rows()}
    assert weights == pytest.approx(
        {("m", "+"): 0.75, ("m", "-"): 2, ("f", "+"): 1.5, ("f", "-"): 2 / 3}
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_reweighing_weighs_the_fit_and_not_the_metrics(weighted):
    data = DATA.with_columns(w=1.0 + pl.col("row") % 3 if weighted else 1.0)
    w, split = pl.col("w"), initial_split(data)
    factor = w.sum().over("g") * w.sum().over("y") / w.sum() / w.sum().over("g", "y")
    train, test = training(split).with_columns(w * factor), testing(split)
    slow = LogisticRegression(C=np.inf, tol=1e-10).fit(train[["p"]], train["y"], train["w"])
    expected = np.average(
        (slow.predict_proba(test[["p"]])[:, 1] - test["y"].to_numpy()) ** 2, weights=test["w"]
    )
    wf = recipe("y ~ p") >> step_reweigh("g") >> logistic_reg()
    wf = add_case_weights(wf, "w") if weighted else wf
    assert last_fit(wf, split, metrics=brier_class)[".estimate"][0] == pytest.approx(expected)
    assert predict(fit(wf, data), test[["p"]]).height == test.height


def test_reweighed_and_plain_candidates_share_nothing_that_depends_on_weights():
    model, folds = logistic_reg(penalty=0.01, engine="glmnet"), vfold_cv(DATA, v=2)
    wf = recipe("y ~ p + row") >> choice(no=None, yes=step_reweigh("g")) >> model
    tuned = wf >> tune_grid(folds, metrics=brier_class)
    for name in ("no", "yes"):
        alone = (
            wf >> finalize_workflow({"choice": name}) >> fit_resamples(folds, metrics=brier_class)
        )
        np.testing.assert_allclose(tuned.filter(choice=name)[".estimate"], alone[".estimate"])
    assert tuned[".estimate"].n_unique() == 4


class Passing(BaseEstimator):
    def fit(self, x, y):
        self.fitted_ = True
        return self

    def predict(self, x):
        return x[:, 0]


@pytest.mark.parametrize(
    ("objective", "theirs"),
    [("accuracy", "accuracy_score"), ("bal_accuracy", "balanced_accuracy_score")],
)
def test_equalized_odds_reaches_fairlearns_rates(objective, theirs):
    from fairlearn.postprocessing import ThresholdOptimizer

    x, y, g = DATA[["p"]].to_numpy(), DATA["y"].to_numpy(), DATA["g"].to_numpy()
    peer = ThresholdOptimizer(
        estimator=Passing(),
        constraints="equalized_odds",
        objective=theirs,
        predict_method="predict",
        grid_size=100_000,
    ).fit(x, y, sensitive_features=g)
    expected = peer._pmf_predict(x, sensitive_features=g)[:, 1]
    fitted = SCORED >> adjust_equalized_odds("g", objective=objective) >> fit(DATA)
    chances = fitted.inner.correction.chances(x[:, 0], fitted.new_rows(DATA, "test"))
    rates = [[chances[(g == k) & (y == c)].mean() for c in (0, 1)] for k in "abc"]
    np.testing.assert_allclose(rates, [rates[0]] * 3, atol=1e-12)
    np.testing.assert_allclose(rates[0], [expected[y == c].mean() for c in (0, 1)], atol=1e-4)
    np.testing.assert_allclose(chances, expected, atol=5e-3)


def test_equalized_odds_holds_on_new_rows():
    train, new, gap = unequal(200_000), unequal(200_000, seed=1), equalized_odds("g")
    before, after = (
        gap(augment(fit(wf, train), new), "y", ".pred_class")[".estimate"][0]
        for wf in (SCORED, SCORED >> adjust_equalized_odds("g"))
    )
    assert before > 0.5
    assert after < 0.02  # sampling error in a group's rate is about 0.006


FAIR = (
    recipe("y ~ p + row") >> step_normalize("row") >> logistic_reg() >> adjust_equalized_odds("g")
)


def test_a_row_gets_the_same_class_however_it_arrives():
    fitted = fit(FAIR, DATA)
    together = predict(fitted, DATA)
    assert pl.concat(predict(fitted, DATA[i]) for i in range(60)).equals(together.head(60))
    changed = DATA.select(
        pl.col("g").cast(pl.Enum(["c", "z", "b", "a"])), pl.col("row").cast(float), "p", extra=1
    )
    assert predict(fitted, changed.reverse().to_pandas()).reverse().equals(together)
    assert predict(pickle.loads(pickle.dumps(fitted)), DATA).equals(together)
    assert predict(fitted, DATA.clear()).height == 0
    assert not predict(fit(FAIR, DATA, seed=1), DATA).equals(together)


def test_a_resample_is_redone_by_fit():
    folds = vfold_cv(DATA, v=2)
    kept = collect_predictions(fit_resamples(FAIR, folds)).filter(id="Fold1")
    assert predict(fit(FAIR, folds[0]), assessment(folds[0]))[".pred_class"].equals(
        kept[".pred_class"]
    )


def test_tiny_and_unseen_groups_get_the_pooled_rule_and_a_warning():
    data = DATA.with_columns(g=pl.when(pl.col("row") < 12).then(pl.lit("tiny")).otherwise("g"))
    with pytest.warns(FoldwiseWarning, match="fewer than 10 rows of a class in 'tiny'"):
        fitted = fit(FAIR, data)
    tiny = predict(fitted, DATA.with_columns(g=pl.lit("tiny")))[".pred_class"]
    with pytest.warns(FoldwiseWarning, match="never saw 'new'"):
        unseen = predict(fitted, DATA.with_columns(g=pl.lit("new")))[".pred_class"]
    assert tiny.mean() == pytest.approx(unseen.mean(), abs=0.02)
    assert 0.1 < tiny.mean() < 0.6


def test_intersections_and_missing_values_are_groups():
    data = DATA.with_columns(h=pl.when(pl.col("row") % 2 == 0).then(1))
    fitted = SCORED >> adjust_equalized_odds(["g", "h"]) >> fit(data)
    assert set(fitted.inner.correction.rules) == {(g, h) for g in "abc" for h in (1, None)}
    assert predict(fitted, data.to_pandas()).equals(predict(fitted, data))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: SCORED >> adjust_equalized_odds("h") >> fit(DATA), "needs 'h'"),
        (lambda: SCORED >> adjust_equalized_odds("y") >> fit(DATA), "by the outcome"),
        (lambda: SCORED >> adjust_equalized_odds("p") >> fit(DATA), "needs two groups"),
        (lambda: predict(fit(FAIR, DATA), DATA.drop("g")), "needs 'g'"),
        (lambda: recipe("p ~ row") >> step_reweigh("g") >> prep(DATA), "outcome of classes"),
        (lambda: recipe("y ~ p") >> step_reweigh([]) >> prep(DATA), "`by`"),
        (lambda: recipe("y ~ p") >> step_union(step_reweigh("g")) >> prep(DATA), "their weights"),
        (
            lambda: (
                recipe("y ~ p")
                >> step_reweigh("g")
                >> nearest_neighbor(mode="classification")
                >> fit(DATA)
            ),
            "cannot take case weights",
        ),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(FoldwiseError, match=message):
        attempt()
