"""Options and edges that tests/reference leaves out, against what recipes.R recorded."""

import json
from pathlib import Path

import polars as pl
import pytest

from foldwise import *

RECORDED = json.loads(Path(__file__).with_name("recipes.json").read_text())
DATA = pl.DataFrame(RECORDED["data"], strict=False).with_columns(when=pl.from_epoch("when"))
NEW = DATA.head(10).with_columns(pl.col("a") * 1.4)

BAKED = {
    "ns_beyond": step_ns("a", deg_free=4),
    "ns_one": step_ns("a", deg_free=1),
    "bs_beyond": step_bs("a", deg_free=10),
    "bs_plain": step_bs("a"),
    "bs_knots": step_bs("a", options={"knots": [-2.9, 0.5, 1]}),
    "ns_knots": step_ns("a", options={"knots": [0.5, -1]}),
    "poly_raw": step_poly("a", degree=3, options={"raw": True}),
    "poly_high": step_poly("big", degree=5),
    "poly_contrasts": step_dummy("g", contrasts="poly"),
    "percentile_ties": step_percentile("tied", "a"),
    "discretize_gaps": step_discretize("gap", num_breaks=3),
    "cut_digits": step_cut("big", breaks=[1500, 1501, 2000]),
    "cut_rounded": step_cut("big", breaks=2000),
    "boxcox": step_boxcox("pos", "big"),
    "yeojohnson": step_yeojohnson("a", "gap", "tied"),
    "logit_offset": step_range("tied") >> step_logit("tied", offset=0.01),
    "spatialsign_gaps": step_spatialsign("a", "gap"),
    "classdist_pooled": step_classdist("a", "pos", class_="cls", pool=True, log=False),
    "impute_linear_levels": step_impute_linear("gap", impute_with=["b", "g"]),
    "impute_knn_mixed": step_impute_knn("gap", "gg", neighbors=3, impute_with=["b", "pos", "g"]),
    "impute_knn_gaps": step_impute_knn("gap", neighbors=3, impute_with=["b", "pos", "gg"]),
    "dates": step_date("when", features=["decimal", "dow", "month", "week"], label=False),
    "long_names": step_date("when", features=["dow", "month"], abbr=False),
    "hour12": step_time("when", features="hour12"),
    "harmonic_moments": step_harmonic("when", frequency=[2, 1], cycle_size=86400),
}
TIDIED = {
    "corr_gaps": step_corr("a", "b", "gap", "pos", "tied", threshold=0.7),
    "corr_spearman_gaps": step_corr("a", "b", "gap", "pos", threshold=0.75, method="spearman"),
    "corr_kendall": step_corr("a", "b", "gap", "pos", threshold=0.6, method="kendall"),
    "corr_tie": step_corr("a", "b", threshold=0.5),
    "pca_variance": step_pca("a", "b", "big", options={"center": True, "scale": True}),
    "tidy_normalize": step_normalize("a", "gap"),
    "tidy_other": step_other("g", threshold=0.2),
    "tidy_dummy": step_dummy("g"),
    "tidy_range": step_range("a"),
    "tidy_ratio": step_ratio("a", "b", denom=["big", "pos"]),
}


def assert_as_in_r(frame, case):
    for name, expected in RECORDED["cases"][case].items():
        close = [
            pytest.approx(x, rel=1e-7, abs=1e-9) if type(x) in (int, float) else x for x in expected
        ]
        assert frame[name].to_list() == close, name


def test_every_recorded_case_is_used():
    assert set(RECORDED["cases"]) == {*BAKED, *TIDIED}


@pytest.mark.filterwarnings("ignore:.*outside the training range")
@pytest.mark.parametrize("case", BAKED)
def test_baked_values(case):
    new = DATA if "knn" in case else NEW
    assert_as_in_r(recipe("~ .") >> BAKED[case] >> prep(DATA) >> bake(new), case)


@pytest.mark.parametrize("case", TIDIED)
def test_tidy_values(case):
    prepped = recipe("~ .") >> TIDIED[case] >> prep(DATA)
    assert_as_in_r(tidy(prepped, 1, type="variance" if "variance" in case else "coef"), case)
