"""Metrics for numeric predictions."""

import numpy as np

from foldwise.core.checks import Count, Positive
from foldwise.core.scoring import Truth
from foldwise.core.values import Floats
from foldwise.metrics.define import metric
from foldwise.metrics.kinds import NUMBERS
from foldwise.metrics.sums import mean, total

__all__ = [
    "ccc",
    "ccc_vec",
    "huber_loss",
    "huber_loss_pseudo",
    "huber_loss_pseudo_vec",
    "huber_loss_vec",
    "iic",
    "iic_vec",
    "mae",
    "mae_vec",
    "mape",
    "mape_vec",
    "mase",
    "mase_vec",
    "mpe",
    "mpe_vec",
    "msd",
    "msd_vec",
    "mse",
    "mse_vec",
    "poisson_log_loss",
    "poisson_log_loss_vec",
    "rmse",
    "rmse_vec",
    "rpd",
    "rpd_vec",
    "rpiq",
    "rpiq_vec",
    "rsq",
    "rsq_trad",
    "rsq_trad_vec",
    "rsq_vec",
    "smape",
    "smape_vec",
]


def _squared_error(truth: Truth, estimate: Floats) -> Floats:
    errors = estimate - truth.values
    return mean(np.square(errors, out=errors), truth.weights)


def _centred(values: Floats, weights: Floats | None) -> Floats:
    """Less their mean. Shifting by one of them first makes a constant exactly zero."""
    anchor = 0 if weights is None else int(weights.argmax())
    shifted = values - values[..., anchor, np.newaxis]
    shifted -= mean(shifted, weights)[..., np.newaxis]
    return shifted


def _variance(truth: Truth) -> Floats:
    centred = _centred(truth.values, truth.weights)
    return mean(np.square(centred, out=centred), truth.weights)


def _moments(truth: Truth, estimate: Floats) -> tuple[Floats, Floats, Floats]:
    """The two variances and the covariance, each dividing by n."""
    weights = truth.weights
    x, y = _centred(truth.values, weights), _centred(estimate, weights)
    covariance = mean(x * y, weights)
    return mean(np.square(x, out=x), weights), mean(np.square(y, out=y), weights), covariance


def _correlation(truth: Truth, estimate: Floats) -> Floats:
    of_truth, of_estimate, covariance = _moments(truth, estimate)
    return np.maximum(np.minimum(covariance / np.sqrt(of_truth * of_estimate), 1.0), -1.0)


def _sample_correction(truth: Truth) -> Floats:
    """n / (n - 1), where weights count by their effective sample size."""
    weights = np.ones(len(truth.values)) if truth.weights is None else truth.weights
    return 1 / (1 - total(weights**2) / total(weights) ** 2)


def _scaled(values: Floats, scale: Floats | float) -> Floats:
    return values / (scale if scale > 0 else np.nan)


@metric(NUMBERS, "minimize")
def rmse(truth: Truth, estimate: Floats) -> Floats:
    """Root mean squared error, in the outcome's units.

    >>> data = pl.DataFrame({"y": [1.0, 2.0], ".pred": [2.0, 9.0]})
    >>> rmse(data, "y", ".pred").rows()
    [('rmse', 'standard', 5.0)]
    """
    return np.sqrt(_squared_error(truth, estimate))


@metric(NUMBERS, "minimize")
def mse(truth: Truth, estimate: Floats) -> Floats:
    """Mean squared error.

    >>> mse_vec([1, 2], [2, 9])
    25.0
    """
    return _squared_error(truth, estimate)


@metric(NUMBERS, "minimize")
def mae(truth: Truth, estimate: Floats) -> Floats:
    """Mean absolute error.

    >>> mae_vec([1, 2], [2, 9])
    4.0
    """
    errors = estimate - truth.values
    return mean(np.abs(errors, out=errors), truth.weights)


@metric(NUMBERS, "zero")
def msd(truth: Truth, estimate: Floats) -> Floats:
    """Mean signed deviation, truth minus estimate: positive when predictions run low.

    >>> msd_vec([1, 2], [2, 9])
    -4.0
    """
    return mean(truth.values - estimate, truth.weights)


@metric(NUMBERS, "minimize")
def mape(truth: Truth, estimate: Floats) -> Floats:
    """Mean absolute error in percent of the truth: infinite if a truth of zero is missed.

    >>> mape_vec([2, 4], [3, 4])
    25.0
    """
    return 100 * mean(np.abs((truth.values - estimate) / truth.values), truth.weights)


@metric(NUMBERS, "zero")
def mpe(truth: Truth, estimate: Floats) -> Floats:
    """Mean signed error, truth minus estimate, in percent of the truth.

    >>> mpe_vec([2, 4], [3, 4])
    -25.0
    """
    return 100 * mean((truth.values - estimate) / truth.values, truth.weights)


@metric(NUMBERS, "minimize")
def smape(truth: Truth, estimate: Floats) -> Floats:
    """Mean absolute error in percent of the mean size of truth and estimate, from 0 to 200.

    >>> smape_vec([1, 4], [3, 4])
    50.0
    """
    sizes = np.abs(truth.values) + np.abs(estimate)
    return 200 * mean(np.abs(truth.values - estimate) / sizes, truth.weights)


@metric(NUMBERS, "minimize")
def mase(
    truth: Truth, estimate: Floats, *, m: Count = 1, mae_train: Positive | None = None
) -> Floats:
    """Mean absolute error over that of repeating the truth from `m` rows before.

    Rows must be in time order. `mae_train` gives the naive error instead, from the training rows.

    >>> mase_vec([1, 3, 5], [2, 4, 6])
    0.5
    """
    naive = mae_train or mean(np.abs(truth.values[m:] - truth.values[:-m]))
    return _scaled(mean(np.abs(truth.values - estimate), truth.weights), naive)


@metric(NUMBERS, "maximize")
def rsq(truth: Truth, estimate: Floats) -> Floats:
    """The squared correlation of truth and estimate: undefined if either is constant.

    It ignores bias and scale. `rsq_trad` does not, and is scikit-learn's `r2_score`.

    >>> rsq_vec([1, 2, 3], [12, 14, 16])
    1.0
    """
    return _correlation(truth, estimate) ** 2


@metric(NUMBERS, "maximize")
def rsq_trad(truth: Truth, estimate: Floats) -> Floats:
    """One minus the squared error over the variance of the truth: undefined if that is constant.

    >>> rsq_trad_vec([1, 2, 3], [1, 2, 4])
    0.5
    """
    return 1 - _scaled(_squared_error(truth, estimate), _variance(truth))


@metric(NUMBERS, "maximize")
def ccc(truth: Truth, estimate: Floats, *, bias: bool = False) -> Floats:
    """Lin's concordance correlation: agreement with the diagonal. `bias` divides variances by n.

    >>> round(ccc_vec([1, 2, 3], [2, 3, 4]), 3)
    0.667
    """
    of_truth, of_estimate, covariance = _moments(truth, estimate)
    correction = _sample_correction(truth)
    if bias:
        count = np.float64(len(truth.values)) if truth.weights is None else total(truth.weights)
        correction = correction * (count - 1) / count
    shift = mean(truth.values - estimate, truth.weights)
    return 2 * covariance / (of_truth + of_estimate + shift**2 / correction)


@metric(NUMBERS, "maximize")
def iic(truth: Truth, estimate: Floats) -> Floats:
    """The index of ideality of correlation: the correlation, shrunk if errors are lopsided.

    It is undefined unless some estimates lie above the truth and some do not.

    >>> round(iic_vec([1, 2, 3, 4], [2, 1, 4, 3]), 3)
    0.6
    """
    errors = truth.values - estimate
    over, under = (
        total(np.abs(errors) * side, truth.weights) / total(side, truth.weights)
        for side in (errors < 0, errors >= 0)
    )
    return _correlation(truth, estimate) * np.minimum(over, under) / np.maximum(over, under)


@metric(NUMBERS, "maximize")
def rpd(truth: Truth, estimate: Floats) -> Floats:
    """The ratio of performance to deviation: the truth's standard deviation over the RMSE.

    >>> round(rpd_vec([1, 3, 5], [2, 4, 6]), 3)
    2.0
    """
    return np.sqrt(_variance(truth) * _sample_correction(truth) / _squared_error(truth, estimate))


@metric(NUMBERS, "maximize")
def rpiq(truth: Truth, estimate: Floats) -> Floats:
    """The ratio of performance to interquartile range: the truth's IQR over the RMSE.

    >>> rpiq_vec([1, 3, 5], [2, 4, 6])
    2.0
    """
    if truth.weights is None:
        shares, values = np.linspace(0, 1, len(truth.values)), np.sort(truth.values)
    else:
        order = np.argsort(truth.values, kind="stable")
        shares, values = np.cumsum(truth.weights[order]) / total(truth.weights), truth.values[order]
    low, high = np.interp([0.25, 0.75], shares, values)
    return np.asarray((high - low) / np.sqrt(_squared_error(truth, estimate)))


@metric(NUMBERS, "minimize")
def huber_loss(truth: Truth, estimate: Floats, *, delta: Positive = 1.0) -> Floats:
    """Half the squared error up to `delta`, and linear beyond, so that outliers count for less.

    >>> huber_loss_vec([0, 0], [1, 3])
    1.5
    """
    errors = np.abs(truth.values - estimate)
    near = np.minimum(errors, delta)
    return mean(near * (errors - near / 2), truth.weights)


@metric(NUMBERS, "minimize")
def huber_loss_pseudo(truth: Truth, estimate: Floats, *, delta: Positive = 1.0) -> Floats:
    """A smooth form of the Huber loss.

    >>> huber_loss_pseudo_vec([0], [0.75])
    0.25
    """
    squares = (truth.values - estimate) ** 2
    return mean(squares / (np.sqrt(1 + squares / delta**2) + 1), truth.weights)


def _log_factorials(counts: Floats) -> Floats:
    """Counts repeat, and looking them up is several times faster than the gamma function."""
    from scipy.special import gammaln

    whole = counts.astype(np.intp)
    if whole.min() >= 0 and whole.max() < len(counts) and np.array_equal(whole, counts):
        return np.asarray(gammaln(np.arange(whole.max() + 1) + 1).take(whole))
    return np.asarray(gammaln(counts + 1))


@metric(NUMBERS, "minimize")
def poisson_log_loss(truth: Truth, estimate: Floats) -> Floats:
    """The mean negative log likelihood of counts: undefined if a count or a rate is negative.

    >>> poisson_log_loss_vec([0, 1], [1, 1])
    1.0
    """
    counts = truth.values
    losses = estimate + (counts == 0)
    np.log(losses, out=losses)
    losses *= counts
    np.subtract(estimate, losses, out=losses)
    loss = mean(losses, truth.weights) + mean(_log_factorials(counts), truth.weights)
    return np.where((estimate.min(axis=-1) < 0) | (counts.min() < 0), np.nan, loss)


rmse_vec = rmse.vec
mse_vec = mse.vec
mae_vec = mae.vec
msd_vec = msd.vec
mape_vec = mape.vec
mpe_vec = mpe.vec
smape_vec = smape.vec
mase_vec = mase.vec
rsq_vec = rsq.vec
rsq_trad_vec = rsq_trad.vec
ccc_vec = ccc.vec
iic_vec = iic.vec
rpd_vec = rpd.vec
rpiq_vec = rpiq.vec
huber_loss_vec = huber_loss.vec
huber_loss_pseudo_vec = huber_loss_pseudo.vec
poisson_log_loss_vec = poisson_log_loss.vec
