"""scikit-learn estimators set up to solve the very problems that foldwise solves."""

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier


class GlmnetScaled(ElasticNet):
    """`alpha` and `l1_ratio` as glmnet means them: its ridge part is divided by sd(y)."""

    def fit(self, x, y):
        lasso, ridge = self.alpha * self.l1_ratio, self.alpha * (1 - self.l1_ratio) / y.std()
        self.alpha, self.l1_ratio = lasso + ridge, lasso / (lasso + ridge)
        return super().fit(x, y)


class PerRowPenalty(LogisticRegression):
    """`C` is the inverse of a penalty on the mean loss, not on the sum."""

    def fit(self, x, y):
        self.C /= len(y)
        return super().fit(x, y)


class RelativePruning(DecisionTreeClassifier):
    """`ccp_alpha` is relative to the root's impurity."""

    def fit(self, x, y):
        self.ccp_alpha *= 1 - np.sum((np.bincount(y) / len(y)) ** 2)
        return super().fit(x, y)


class Dummies(OneHotEncoder):
    """A level never seen gets the training frequencies. The first level is left out."""

    def fit(self, x, y=None):
        self.shares_ = super().fit(x).transform_all(x).mean(axis=0)
        self.sizes_ = [len(levels) for levels in self.categories_]
        return self

    def transform_all(self, x):
        return super().transform(x)

    def transform(self, x):
        coded, starts = self.transform_all(x), np.cumsum([0, *self.sizes_[:-1]])
        unseen = np.add.reduceat(coded, starts, axis=1) == 0
        if unseen.any():
            coded += np.repeat(unseen, self.sizes_, axis=1) * self.shares_
        return np.delete(coded, starts, axis=1)


def dummies_zv_normalize(nominal, model):
    dummies = Dummies(handle_unknown="ignore", sparse_output=False)
    encode = ColumnTransformer([("dummy", dummies, nominal)], remainder="passthrough")
    steps = {"encode": encode, "zv": VarianceThreshold(), "scale": StandardScaler(), "model": model}
    return Pipeline(list(steps.items()))


def scaled(model, **between):
    return Pipeline([("scale", StandardScaler()), *between.items(), ("model", model)])
