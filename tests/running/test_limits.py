import resource

import pytest

from tests.running.models import run_script

MEMORY, CPU_SECONDS = 3 * 2**30, 30
CASES = {
    "grid": (
        """
        values = list(range(1, 1002))
        wf = recipe("mpg ~ .") >> boost_tree(trees=tune(), min_n=tune(), tree_depth=tune())
        tune_grid(wf, FOLDS, grid=dict.fromkeys(["trees", "min_n", "tree_depth"], values))
        """,
        "1,003,003,001",
    ),
    "formula": (
        """
        wide = pl.DataFrame({f"x{i}": [1.0, 2.0, 4.0] for i in range(40)} | {"y": [1.5, 2, 3]})
        fit(linear_reg(), "y ~ " + " * ".join(wide.columns[:-1]), wide)
        """,
        "100,000",
    ),
    "dummies": (
        """
        rows = np.arange(200_000)
        data = pl.DataFrame({"customer": [f"c{i}" for i in rows], "y": np.sin(rows)})
        wf = recipe("y ~ .") >> step_dummy(all_nominal_predictors()) >> linear_reg()
        fit_resamples(wf, vfold_cv(data, v=2))
        """,
        "customer",
    ),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_what_cannot_fit_is_refused_with_its_size(case, tmp_path):
    source, expected = CASES[case]
    script = f"""
    import numpy as np
    import polars as pl

    try:{source}
    except FoldwiseError as error:
        print(error)
    """
    message = run_script(tmp_path, script, preexec_fn=cap)
    print(message)
    assert expected in message
