"""What foldwise's own steps, engines and metrics are made with, for making more.

`from foldwise import *` leaves these out. The manual's page on extending shows each in use.
"""

from foldwise.core.checks import Count as Count
from foldwise.core.checks import Positive as Positive
from foldwise.core.checks import Proportion as Proportion
from foldwise.core.protocols import Learned as Learned
from foldwise.core.rows import Needs as Needs
from foldwise.core.scoring import Truth as Truth
from foldwise.core.table import Table as Table
from foldwise.metrics.class_kinds import CLASSES as CLASSES
from foldwise.metrics.class_kinds import PROBABILITIES as PROBABILITIES
from foldwise.metrics.define import metric as metric
from foldwise.metrics.kinds import NUMBERS as NUMBERS
from foldwise.models.engine import Design as Design
from foldwise.models.engine import EngineFit as EngineFit
from foldwise.models.engine import Settings as Settings
from foldwise.models.spec import model as model
from foldwise.recipes.selectors import Term as Term
from foldwise.recipes.step import step as step
from foldwise.recipes.training import Training as Training
