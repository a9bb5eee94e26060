"""The model that ignores its predictors."""

from foldwise.models.spec import model

__all__ = ["null_model"]


@model()
def null_model(*, mode: str | None = None, engine: str = "parsnip") -> None:
    """A baseline that ignores the predictors: the mean, the commonest class, or Kaplan-Meier.

    Its probabilities are the shares of the classes in the training rows. Case weights count.

    >>> null_model() >> fit("y ~ x", pl.DataFrame({"x": [1, 2], "y": [1.5, 2.5]})) >> tidy()
    shape: (1, 1)
    ...
    │ 2.0   │
    ...
    """
