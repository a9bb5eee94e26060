"""Print the table of docs/performance.md: `python -m tests.benchmarks [NAME...]`."""

import argparse

from tests.benchmarks import footprint
from tests.benchmarks.timing import print_table, seconds_text
from tests.benchmarks.tuning import Contest
from tests.benchmarks.workloads import WORKLOADS

R_PEERS = ("tidymodels", "mlr3")


def options():
    parser = argparse.ArgumentParser(description="Time foldwise beside its peers.")
    parser.add_argument("names", nargs="*", help="run only workloads whose name has one of these")
    parser.add_argument("--budget", type=float, default=6, help="seconds for repeating each run")
    parser.add_argument("--no-r", action="store_true", help="leave out tidymodels and mlr3")
    parser.add_argument("--other-data", action="store_true", help="swap each data set for another")
    parser.add_argument(
        "--space-filling", action="store_true", help="no two candidates share a value"
    )
    parser.add_argument("--rows", type=int, default=1, help="use this many times the rows")
    return parser.parse_args()


def row(name, ours, peer, target, r_peers=(), text=str):
    fastest = min(timing.seconds for timing in (peer, *dict(r_peers).values()))
    cells = [f"{text(t)}{f', {t.how}' if t.how else ''}" for t in (ours, peer)]
    in_r = [dict(r_peers).get(package, "") for package in R_PEERS]
    return name, *cells, *in_r, f"**{fastest / ours.seconds:.1f}x**", f"{target}x"


def rows(chosen):
    def wanted(name):
        return not chosen.names or any(part in name for part in chosen.names)

    shape = {name: getattr(chosen, name) for name in ("other_data", "rows", "space_filling")}
    for workload in (w for w in WORKLOADS if wanted(w.name)):
        contest = Contest(workload, **shape)
        ours, peer = contest.time_foldwise(chosen.budget), contest.time_scikit_learn(chosen.budget)
        r_peers = {} if chosen.no_r else contest.time_r(chosen.budget)
        yield row(f"{contest.data_name}: {workload.name}", ours, peer, workload.target, r_peers)
    if shape != {"other_data": False, "rows": 1, "space_filling": False}:
        return
    if wanted(name := "1M rows: impute + normalize + dummy + lm, 5 folds"):
        yield row(name, *footprint.large(1_000_000), target=5)
    if wanted(name := "ames: predicting one row"):
        yield row(name, *footprint.one_row(chosen.budget), target=3)
    if wanted(name := "ames: permutation importance"):
        yield row(name, *footprint.importance(chosen.budget), target=2)
    if wanted(name := "ames: partial dependence"):
        yield row(name, *footprint.dependence(chosen.budget), target=2)
    if wanted(name := "import, against sklearn.model_selection"):
        timings = footprint.importing(chosen.budget)
        yield row(name, *timings, target=2, text=lambda timing: seconds_text(timing.seconds))


if __name__ == "__main__":
    header = ["Workload", "foldwise", "scikit-learn", *R_PEERS, "Against the fastest", "Goal"]
    print_table(header, rows(options()))
