"""The models, one family to a file."""

from catmodels.models.alcove import ALCOVE
from catmodels.models.atrium import ATRIUM
from catmodels.models.augmented_gcm import AugmentedGCM
from catmodels.models.base import Model
from catmodels.models.binary_rulex import BinaryRULEX
from catmodels.models.covis import COVIS
from catmodels.models.criterion_bounds import ConjunctiveBound, UnidimensionalBound
from catmodels.models.deterministic_rulex import DeterministicRULEX
from catmodels.models.ebrw import EBRW
from catmodels.models.gcm import GCM
from catmodels.models.guess import Guess
from catmodels.models.hybrid import Hybrid
from catmodels.models.learning_rulex import LearningRULEX
from catmodels.models.mixed import Mixed
from catmodels.models.polynomial_bounds import LinearBound, QuadraticBound
from catmodels.models.prototype import AdditivePrototype, Prototype
from catmodels.models.recognition import Recognition
from catmodels.models.rulex import RULEX
from catmodels.models.subgroup_gcm import SubgroupGCM

REGISTRY: dict[str, type[Model]] = {
    "gcm": GCM,
    "gcm-subgroups": SubgroupGCM,
    "gcm-augmented": AugmentedGCM,
    "rulex": RULEX,
    "rulex-learning": LearningRULEX,
    "rulex-deterministic": DeterministicRULEX,
    "hybrid": Hybrid,
    "rulex-binary": BinaryRULEX,
    "alcove": ALCOVE,
    "atrium": ATRIUM,
    "covis": COVIS,
    "prototype": Prototype,
    "prototype-additive": AdditivePrototype,
    "mixed": Mixed,
    "ebrw": EBRW,
    "recognition": Recognition,
    "unidimensional": UnidimensionalBound,
    "conjunctive": ConjunctiveBound,
    "linear": LinearBound,
    "quadratic": QuadraticBound,
    "guess": Guess,
}
