"""Models that tell what they were fitted to."""

import numpy as np
import polars as pl

from foldwise import custom_model


def numbered_rows(n=60, seed=0):
    """`row` identifies a row, and `y` is noise that only a leak could predict."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame({"row": np.arange(n), "g": np.arange(n) // 4, "y": rng.normal(size=n)})


class Spy:
    """Wraps a score computed from `x`, and records the `row`s of each fit and each prediction."""

    def __init__(self, score=lambda x: np.zeros(x.height)):
        self.fits, self.predictions = [], []

        def learn(x, y, case_weights=None):
            self.fits.append(x["row"].to_list())
            return self.fits[-1]

        def answer(seen, x):
            self.predictions.append((seen, x["row"].to_list()))
            return score(x)

        self.model = custom_model(learn, answer)


def given_probability(x):
    """Predicts the column `p`, so that out-of-fold predictions are known exactly."""
    return np.column_stack([1 - x["p"].to_numpy(), x["p"].to_numpy()])


def given(column):
    """A model that predicts one column as it is."""
    return custom_model(lambda x, y, case_weights=None: None, lambda _, x: x[column].to_numpy())
