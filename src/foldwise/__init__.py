"""tidymodels' grammar for Python, on polars.

Each module's `__all__` is its public part. The modules imported with an underscore have none, and
register engines, plots or further subjects of a verb.
"""

import types as _types
import typing as _typing

from foldwise import datasets as datasets
from foldwise.compare import saving as _compare_saving
from foldwise.compare.auditing import *
from foldwise.compare.benchmarks import *
from foldwise.compare.collecting import *
from foldwise.compare.differences import *
from foldwise.compare.dry_run import *
from foldwise.compare.friedman import *
from foldwise.compare.intervals import *
from foldwise.compare.optimism import *
from foldwise.compare.result_set import *
from foldwise.compare.sets import *
from foldwise.compose.bags import *
from foldwise.compose.calibration import *
from foldwise.compose.choices import *
from foldwise.compose.features import *
from foldwise.compose.filter_steps import *
from foldwise.compose.mitigation import *
from foldwise.compose.selection import *
from foldwise.compose.selection_searches import *
from foldwise.compose.stacks import *
from foldwise.compose.thresholds import *
from foldwise.core.errors import *
from foldwise.core.generics import *
from foldwise.core.tuning import *
from foldwise.core.verbs import *
from foldwise.evaluate.collecting import *
from foldwise.evaluate.held_out import *
from foldwise.evaluate.mapping import *
from foldwise.evaluate.partial import *
from foldwise.evaluate.replaying import *
from foldwise.evaluate.resampling import *
from foldwise.evaluate.result import *
from foldwise.evaluate.selection import *
from foldwise.evaluate.storage.saving import *
from foldwise.explain.dependence import *
from foldwise.explain.importance import *
from foldwise.explain.shapley_values import *
from foldwise.interop.estimator import *
from foldwise.interop.splitters import *
from foldwise.metrics.classes import *
from foldwise.metrics.clustering import *
from foldwise.metrics.confusion import *
from foldwise.metrics.costs import *
from foldwise.metrics.curves import *
from foldwise.metrics.custom import *
from foldwise.metrics.density import *
from foldwise.metrics.fairness import *
from foldwise.metrics.numeric import *
from foldwise.metrics.probabilities import *
from foldwise.metrics.ranking import *
from foldwise.metrics.sets import *
from foldwise.metrics.survival import *
from foldwise.metrics.survival_gain import *
from foldwise.metrics.thresholds import *
from foldwise.models.boosting import *
from foldwise.models.catalogue import *
from foldwise.models.classical import *
from foldwise.models.clustering import *
from foldwise.models.density import *
from foldwise.models.engines import bayes as _engines_bayes
from foldwise.models.engines import boost_lightgbm as _engines_boost_lightgbm
from foldwise.models.engines import boost_sklearn as _engines_boost_sklearn
from foldwise.models.engines import boost_xgboost as _engines_boost_xgboost
from foldwise.models.engines import classical as _engines_classical
from foldwise.models.engines import cox as _engines_cox
from foldwise.models.engines import forest as _engines_forest
from foldwise.models.engines import glm as _engines_glm
from foldwise.models.engines import glmnet as _engines_glmnet
from foldwise.models.engines import kknn as _engines_kknn
from foldwise.models.engines import kmeans as _engines_kmeans
from foldwise.models.engines import lm as _engines_lm
from foldwise.models.engines import null as _engines_null
from foldwise.models.engines import survival_boosting as _engines_survival_boosting
from foldwise.models.engines import survival_forest as _engines_survival_forest
from foldwise.models.engines import svm as _engines_svm
from foldwise.models.engines import tree as _engines_tree
from foldwise.models.engines.densities import *
from foldwise.models.linear import *
from foldwise.models.neighbors import *
from foldwise.models.null import *
from foldwise.models.setters import *
from foldwise.models.spec import *
from foldwise.models.survival import *
from foldwise.models.svm import *
from foldwise.models.trees import *
from foldwise.models.wrappers import *
from foldwise.plots import checks as _plots_checks
from foldwise.plots import comparisons as _plots_comparisons
from foldwise.plots import curves as _plots_curves
from foldwise.plots import explanations as _plots_explanations
from foldwise.plots import optima as _plots_optima
from foldwise.plots import splits as _plots_splits
from foldwise.plots.autoplot import *
from foldwise.recipes.prepped import *
from foldwise.recipes.recipe import *
from foldwise.recipes.selectors import *
from foldwise.recipes.steps.classdist import *
from foldwise.recipes.steps.columns import *
from foldwise.recipes.steps.custom import *
from foldwise.recipes.steps.dates import *
from foldwise.recipes.steps.dummies import *
from foldwise.recipes.steps.factors import *
from foldwise.recipes.steps.features import *
from foldwise.recipes.steps.filters import *
from foldwise.recipes.steps.impute import *
from foldwise.recipes.steps.impute_model import *
from foldwise.recipes.steps.impute_random import *
from foldwise.recipes.steps.lencode import *
from foldwise.recipes.steps.levels import *
from foldwise.recipes.steps.mutate import *
from foldwise.recipes.steps.power import *
from foldwise.recipes.steps.projections import *
from foldwise.recipes.steps.quantiles import *
from foldwise.recipes.steps.robustify import *
from foldwise.recipes.steps.sampling import *
from foldwise.recipes.steps.scaling import *
from foldwise.recipes.steps.series import *
from foldwise.recipes.steps.splines import *
from foldwise.recipes.steps.text import *
from foldwise.recipes.steps.transforms import *
from foldwise.search.acquisitions import *
from foldwise.search.annealing import *
from foldwise.search.bayes import *
from foldwise.search.grids import *
from foldwise.search.optimizing import *
from foldwise.search.parameters import *
from foldwise.search.pareto import *
from foldwise.search.protocol import *
from foldwise.search.racing import *
from foldwise.search.self_tuning import *
from foldwise.search.simple import *
from foldwise.search.tuning import *
from foldwise.splits import membership as _splits_membership
from foldwise.splits.bootstrap import *
from foldwise.splits.clusters import *
from foldwise.splits.folds import *
from foldwise.splits.holdout import *
from foldwise.splits.intervals import *
from foldwise.splits.manual import *
from foldwise.splits.nested import *
from foldwise.splits.permutations import *
from foldwise.splits.split import *
from foldwise.splits.validation import *
from foldwise.splits.windows import *
from foldwise.workflows.building import *
from foldwise.workflows.extracting import *
from foldwise.workflows.finalizing import *
from foldwise.workflows.fitted import *
from foldwise.workflows.predicting import *
from foldwise.workflows.tidying import *
from foldwise.workflows.workflow import *
from foldwise.workflows.xy import *

# Type checkers follow the star imports above, and could not follow this.
if not _typing.TYPE_CHECKING:
    __all__ = ["datasets"] + [
        name
        for name, value in globals().items()
        if not name.startswith("_") and not isinstance(value, _types.ModuleType)
    ]
