import pickle

import numpy as np
import pytest
from sklearn import model_selection as ms
from sklearn.linear_model import LinearRegression

from foldwise import *

CARS = datasets.mtcars()


@pytest.mark.parametrize(
    ("splitter", "groups"),
    [
        (ms.KFold(4, shuffle=True, random_state=1), None),
        (ms.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=1), None),
        (ms.ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=1), None),
        (ms.TimeSeriesSplit(3, gap=2), None),
        (ms.GroupKFold(3), "carb"),
        (ms.LeaveOneGroupOut(), "cyl"),
    ],
)
def test_the_round_trip_gives_scikit_learns_own_indices(splitter, groups):
    made = from_sklearn_cv(CARS, splitter, y="am", groups=groups)
    expected = splitter.split(CARS, CARS["am"], groups and CARS[groups])
    np.testing.assert_equal(list(as_sklearn_cv(made).split(CARS)), list(expected))
    assert (made[0].groups is not None) == (groups is not None)
    assert (made[0].time is not None) == isinstance(splitter, ms.TimeSeriesSplit)


def test_scores_agree_and_leave_out_the_apparent_split():
    boots = bootstraps(CARS, times=4, apparent=True)
    cv = pickle.loads(pickle.dumps(boots >> as_sklearn_cv()))
    search = ms.GridSearchCV(LinearRegression(), {}, cv=cv, scoring="neg_mean_absolute_error")
    theirs = -search.fit(CARS.select("wt").to_numpy(), CARS["mpg"].to_numpy()).best_score_
    ours = workflow("mpg ~ wt", linear_reg()) >> fit_resamples(boots, metrics=mae)
    assert collect_metrics(ours)["mean"].item() == pytest.approx(theirs)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (from_sklearn_cv(5), "such as KFold"),
        (from_sklearn_cv(ms.StratifiedKFold()), "name of a column in `y`"),
        (from_sklearn_cv(ms.GroupKFold()), "grouped one in `groups`"),
        (from_sklearn_cv(ms.KFold(), groups="cyl"), "both sides"),
        (lambda data: as_sklearn_cv(vfold_cv(data)).split(np.zeros((40, 1))), "32 rows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(FoldwiseError, match=message):
        call(CARS)
