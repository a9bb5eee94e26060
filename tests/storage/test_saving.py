"""Both formats. `samples/` holds one of each as first released, which must always be readable."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from foldwise import *
from foldwise.evaluate.storage import files, records
from tests.running.models import *

pytestmark = pytest.mark.filterwarnings("ignore:.*collect_notes:foldwise.FoldwiseWarning")
SAMPLES = Path(__file__).parent / "samples"


def sample_run(**control):
    folds = vfold_cv(CARS.with_columns(pl.col("am").cast(pl.Boolean)), v=2)
    wf = recipe("am ~ wt") >> nearest_neighbor(neighbors=tune(1, 20), weight_func=tune())
    grid = {"neighbors": [3, 20], "weight_func": ["rectangular"]}
    metrics = metric_set(accuracy, f_meas(beta=2), roc_auc)
    return tune_grid(wf, folds, grid=grid, metrics=metrics, save_pred=True, **control)


def assert_serves_alike(read, result):
    assert read == result
    assert read.about == result.about
    assert read.splits.equals(result.splits)
    for verb in (
        collect_metrics(), collect_metrics(pooled=True), collect_predictions(), collect_notes(),
        show_best(), select_best(), select_by_one_std_err(), compute_metrics(brier_class),
    ):  # fmt: skip
        assert verb(read).equals(verb(result))


def test_a_result_read_back_serves_as_the_original(tmp_path):
    result = sample_run()
    write_results(result, tmp_path / "first")
    write_results(read_results(tmp_path / "first"), tmp_path / "second")
    assert_serves_alike(read_results(tmp_path / "second"), result)
    assert {file.suffix for file in (tmp_path / "second").iterdir()} == {".json", ".parquet"}
    with pytest.raises(SpecError, match="read from disk"):
        fit_best(read_results(tmp_path / "first"))


def test_each_kind_of_result_replaces_the_last(tmp_path):
    own = new_metric(lambda truth, estimate: 1.0, kind="numeric", direction="zero", name="rmse")
    (tmp_path / "mine.parquet").write_text("not ours")
    for result in (
        nested_cv(shifted(), FOLDS, inside=vfold_cv(v=2), grid=GRID, metrics=mae),
        tune_grid(shifted(trouble="raise"), FOLDS, grid=GRID, metrics=mae, fallback=null_model()),
        last_fit(shifted(k=1), FOLDS[0], metrics=own),
    ):
        write_results(result, tmp_path)
        read = read_results(tmp_path)
        kept = {name: frame for name, frame in result.parts().items() if name != "extracts"}
        assert all(frame.equals(read.part(name)) for name, frame in kept.items())
        assert len(list(tmp_path.iterdir())) == len(kept) + 3
    with pytest.raises(SpecError, match="read from disk"):
        collect_metrics(read, pooled=True)


def test_a_newer_version_and_damage_are_refused(tmp_path):
    shutil.copytree(SAMPLES / "results-1", tmp_path, dirs_exist_ok=True)
    scores = next(tmp_path.glob("scores-*"))
    scores.write_bytes(scores.read_bytes()[:-1])
    with pytest.raises(StoreError, match=r"scores-.* is missing or damaged"):
        read_results(tmp_path)
    manifest = json.loads((tmp_path / "result.json").read_text())
    (tmp_path / "result.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(StoreError, match="version 2 of the format 'foldwise-results'"):
        read_results(tmp_path)


def test_the_sample_result_still_reads():
    read, result = read_results(SAMPLES / "results-1"), sample_run()
    assert read[".estimate"].to_list() == pytest.approx(result[".estimate"].to_list())
    for verb in (collect_metrics(pooled=True), compute_metrics(brier_class)):
        assert verb(read)[".estimate" if ".estimate" in verb(read) else "mean"].is_not_null().any()
    assert select_best(read).equals(select_best(result))
    assert collect_notes(read).height == 2
    assert collect_predictions(read).height == 2 * CARS.height


def test_the_sample_store_still_opens_whole(tmp_path):
    """Its keys go stale with every change to foldwise, but its cells must stay readable."""
    shutil.copytree(SAMPLES / "store-1", tmp_path, dirs_exist_ok=True)
    before = list(tmp_path.glob("*/cells-*.parquet"))
    rows = [row for file in before for row in files.read_frame(file).iter_rows(named=True)]
    cells = [records.from_record(row, 0, 0) for row in rows]
    result = sample_run(store=tmp_path)
    assert result == sample_run()
    scores = sorted(score for cell in cells for score in cell.scores if score == score)
    assert scores == pytest.approx(result[".estimate"].drop_nulls().sort().to_list())
    assert [len(values) for cell in cells for values in cell.predictions.values()] == [16] * 8
    assert all(file.exists() for file in before)
