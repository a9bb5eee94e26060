"""Races: the test against a mixed model, and who may win."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

from foldwise import *
from foldwise.search.racing import contenders


def by_reml(losses, alpha):
    """`loss ~ candidate + (1 | split)` by brute force, with Wald intervals against the best."""
    n, k = losses.shape
    x, z, y = (
        np.kron(np.eye(n), np.ones((k, 1))),
        np.kron(np.ones((n, 1)), np.eye(k)),
        losses.ravel(),
    )

    def solve(logs):
        inverse = np.linalg.inv(np.exp(logs[0]) * np.eye(n * k) + np.exp(logs[1]) * z @ z.T)
        covariance = np.linalg.inv(x.T @ inverse @ x)
        effects = covariance @ x.T @ inverse @ y
        left = y - x @ effects
        logdets = np.linalg.slogdet(inverse)[1] + np.linalg.slogdet(covariance)[1]
        return left @ inverse @ left - logdets, effects, covariance

    _, effects, covariance = solve(minimize(lambda logs: solve(logs)[0], [0, 0]).x)
    gaps = np.eye(n) - np.eye(n)[effects.argmin()]
    errors = np.sqrt(np.diag(gaps @ covariance @ gaps.T))
    return gaps @ effects <= norm.ppf(1 - alpha / 2) * errors


@pytest.mark.parametrize("seed", range(6))
def test_contenders_are_those_of_the_mixed_model(seed):
    rng = np.random.default_rng(seed)
    losses = rng.normal(size=(15, 3)) + np.linspace(0, 4, 15)[:, None] + seed % 2 * np.arange(3)
    assert contenders(losses, 0.05).tolist() == by_reml(losses, 0.05).tolist()


def scripted(errors, metrics=mae, **options):
    """A race in which candidate `c` is off by `errors[c][k]` on split `k`, or fails at None."""
    count = len(errors[0])
    data = pl.DataFrame({"k": np.arange(count), "y": np.full(count, 0.5)})
    model = custom_model(
        lambda x, y, c: c, lambda c, x: [0.5 + errors[c][k] for k in x["k"]], "regression", c=tune()
    )
    folds = manual_rset([make_splits(data, np.delete(np.arange(count), k)) for k in range(count)])
    grid = {"c": list(range(len(errors)))}
    wf = workflow("y ~ k", model)
    return tune_race_anova(wf, folds, grid=grid, metrics=metrics, randomize=False, **options)


def test_a_dropped_candidate_cannot_win_on_its_few_easy_splits():
    raced = scripted([[1, 1.1, 1, 9, 9], [2, 2, 2.1, 0, 0]])
    assert collect_metrics(raced)["n"].to_list() == [5, 3]
    assert collect_metrics(raced)["mean"].arg_min() == 1
    assert show_best(raced)["c"].to_list() == [0]
    assert raced.filter(c=0)[".iter"].to_list() == [0, 0, 0, 1, 1]


def test_those_that_lost_to_a_candidate_that_fails_come_back():
    with pytest.warns(FoldwiseWarning, match="failed"):
        raced = scripted([[1, 1.1, 1, 1, None], [2, 2, 2.1, 2, 2], [5, 5.1, 5, 5, 5]])
    assert show_best(raced).select("c", "n").rows() == [(1, 5)]


def test_a_split_on_which_all_fail_is_set_aside():
    with pytest.warns(FoldwiseWarning):
        raced = scripted([[1, None, 1.1, 1, 1, 1], [2, None, 2, 2.1, 2, 2]])
        assert select_best(raced)["c"][0] == 0
    assert raced.filter(c=1).height == 4


def test_two_that_stay_level_are_decided_after_num_ties():
    level = [[1, 2] * 4, [2.01, 1.01] * 4]
    assert collect_metrics(scripted(level))["n"].to_list() == [8, 8]
    assert collect_metrics(scripted(level, num_ties=2))["n"].to_list() == [8, 4]


def test_a_race_saves_fits_and_keeps_the_grids_winner_when_higher_is_better():
    wf = recipe("diabetes ~ age + pregnant + pedigree") >> nearest_neighbor(neighbors=tune())
    folds, grid = vfold_cv(datasets.pima(), v=10), {"neighbors": [1, 2, 3, 5, 30, 60]}
    raced = tune_race_anova(wf, folds, grid=grid, metrics=roc_auc)
    full = tune_grid(wf, folds, grid=grid, metrics=roc_auc)
    assert show_best(raced, n=1).equals(show_best(full, n=1))
    assert raced.height < 0.7 * full.height


def test_the_apparent_split_takes_no_part():
    wf = recipe("mpg ~ .") >> nearest_neighbor(neighbors=tune())
    boots = bootstraps(datasets.mtcars(), times=4, apparent=True)
    raced = tune_race_anova(wf, boots, grid={"neighbors": [1, 5]}, metrics=rmse)
    assert raced.filter(pl.col(".iter") == 0)["id"].str.starts_with("Bootstrap").sum() == 6
    with pytest.raises(ArgumentError, match="more splits than its burn_in"):
        tune_race_anova(wf, boots, burn_in=4)
