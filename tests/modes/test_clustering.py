"""Clustering, against scikit-learn's own estimators and scores."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import DBSCAN, Birch, KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture

from foldwise import *
from foldwise.models.engines.clusters import _numbered

pytestmark = pytest.mark.filterwarnings("error")

WINE = datasets.wine()
SCALED = recipe("~ . - type") >> step_normalize(all_numeric_predictors())
THREE = SCALED >> k_means(num_clusters=3)
ALL = metric_set(silhouette_avg, sse_within_total, sse_total, sse_ratio, adjusted_rand("type"))
MODELS = [
    k_means(num_clusters=3),
    sklearn_model(Birch(n_clusters=3)),
    sklearn_model(GaussianMixture(3)),
]


@pytest.mark.parametrize("spec", MODELS, ids=repr)
@pytest.mark.parametrize("split", [apparent(WINE)[0], initial_split(WINE)], ids=["in", "out"])
def test_scores_are_in_the_space_that_the_model_sees(spec, split):
    fitted, held = fit(SCALED >> spec, split), assessment(split)
    prepped = prep(SCALED, split)
    x, labels = bake(prepped, held).to_numpy(), predict(fitted, held)[".pred_cluster"]
    trained = bake(prepped, None).with_columns(predict(fitted, analysis(split)))
    means = trained.group_by(".pred_cluster", maintain_order=True).mean()
    centroids = {name: centroid for name, *centroid in means.iter_rows()}
    within = np.square(x - [centroids[label] for label in labels]).sum()
    whole = np.square(x).sum()

    result = fit_resamples(SCALED >> spec, split, metrics=ALL)

    expected = [silhouette_score(x, labels), within, whole, within / whole]
    assert_allclose(result[".estimate"], [*expected, adjusted_rand_score(held["type"], labels)])
    assert compute_metrics(result, ALL, summarize=False)[".estimate"].equals(result[".estimate"])
    assert collect_predictions(result)[".pred_cluster"].equals(labels)
    assert list(centroids) == tidy(fitted)["cluster"].to_list() == [f"Cluster_{i}" for i in "123"]
    assert_allclose(tidy(fitted)[:, :13], list(centroids.values()))


def test_k_means_is_scikit_learns_and_weights_are_copies():
    data = WINE[["alcohol", "color"]].with_columns(w=pl.int_range(pl.len()) % 3 + 1)
    copies = data.drop("w").to_numpy().repeat(data["w"], axis=0)

    fitted = fit(workflow("~ .", k_means(num_clusters=2)) >> add_case_weights("w"), data)

    assert tidy(fitted)["withinss"].sum() == pytest.approx(
        KMeans(2, n_init=10, tol=0, random_state=0).fit(copies).inertia_
    )


def test_a_frame_scores_as_the_fit_that_labelled_it():
    baked = bake(prep(SCALED, WINE), None)
    labelled = baked.with_columns(*predict(fit(THREE, WINE), WINE), WINE["type"])

    assert_allclose(
        ALL(labelled, baked.columns)[".estimate"],
        fit_resamples(THREE, apparent(WINE), metrics=ALL)[".estimate"],
    )


def test_the_silhouette_finds_three_cultivars():
    wf = SCALED >> k_means(num_clusters=tune())

    tuned = tune_grid(wf, apparent(WINE), grid={"num_clusters": [2, 3, 4]})

    assert select_best(tuned)["num_clusters"].item() == 3


def test_predictions_are_saved_when_the_space_differs_by_candidate():
    wf = SCALED >> step_pca(all_predictors(), num_comp=tune()) >> k_means(num_clusters=3)

    tuned = tune_grid(wf, vfold_cv(WINE, v=2), grid={"num_comp": [1, 3]}, save_pred=True)

    saved = collect_predictions(tuned)
    assert (saved[".pred_position"].list.len() == saved["num_comp"]).all()
    again = compute_metrics(tuned, silhouette_avg, summarize=False)
    assert again[".estimate"].equals(
        tuned.filter(pl.col(".metric") == "silhouette_avg")[".estimate"]
    )
    with pytest.raises(SpecError, match="cannot be pooled"):
        collect_metrics(tuned, pooled=True)


def test_the_labels_must_not_be_a_predictor():
    split, spec, metric = apparent(WINE), k_means(num_clusters=3), adjusted_rand(truth="type")
    leaky = workflow("~ .", spec)
    cures = [recipe("~ .") >> step_rm("type"), recipe("~ .") >> update_role("type", new_role="id")]

    with pytest.raises(SpecError, match="also a predictor"):
        fit_resamples(leaky, split, metrics=metric)
    with pytest.raises(SpecError, match="also a predictor"):
        compute_metrics(
            fit_resamples(leaky, split), disparity(metric_set(metric).metrics[0], "type")
        )
    with pytest.raises(SpecError, match="known labels"):
        fit_resamples(THREE, split, metrics=adjusted_rand)
    with pytest.raises(DataError, match="'kind'"):
        fit_resamples(THREE, split, metrics=adjusted_rand("kind"))
    first, second = (fit_resamples(rec >> spec, split, metrics=metric) for rec in cures)
    assert first == second


def test_rows_with_no_label_are_left_out_of_the_rand_index():
    gappy = WINE.with_columns(pl.when(pl.int_range(pl.len()) % 2 == 0).then("type"))
    labelled = augment(fit(THREE, WINE), WINE).gather_every(2)

    found = fit_resamples(THREE, apparent(gappy), metrics=adjusted_rand("type"))[".estimate"].item()

    assert found == pytest.approx(adjusted_rand_score(labelled["type"], labelled[".pred_cluster"]))


def test_labels_that_training_never_had_stay_apart():
    found = _numbered(np.arange(-1, 6), np.array([3, 0]))

    assert found.tolist() == [2, 1, 3, 4, 0, 5, 6]


def test_one_cluster_has_no_silhouette():
    with pytest.warns(FoldwiseWarning, match="one cluster"):
        result = fit_resamples(SCALED >> k_means(num_clusters=1), apparent(WINE))

    assert result[".estimate"].to_list() == [None, *[pytest.approx(177 * 13)] * 2]


def test_mistakes_are_refused():
    with pytest.raises(SpecError, match="DBSCAN cannot"):
        sklearn_model(DBSCAN())
    with pytest.raises(SpecError, match="needs `num_clusters`"):
        fit(k_means(), "~ .", WINE)
    with pytest.raises(SpecError, match="no outcome"):
        fit(k_means(num_clusters=2), "type ~ .", WINE)
    with pytest.raises(DataError, match="3 clusters of 2 rows"):
        fit(THREE, WINE[:2])
