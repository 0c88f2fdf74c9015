"""The built-in fusers, one per module."""

from streamfuse.plugin import Fuser
from streamfuse_builtin.fusers.and_ import And
from streamfuse_builtin.fusers.best import Best
from streamfuse_builtin.fusers.bks import Bks
from streamfuse_builtin.fusers.borda import Borda
from streamfuse_builtin.fusers.fratio import FRatio
from streamfuse_builtin.fusers.gmm import Gmm
from streamfuse_builtin.fusers.logistic import Logistic
from streamfuse_builtin.fusers.lr import LikelihoodRatio
from streamfuse_builtin.fusers.max import Max
from streamfuse_builtin.fusers.mean import Mean
from streamfuse_builtin.fusers.median import Median
from streamfuse_builtin.fusers.min import Min
from streamfuse_builtin.fusers.mnz import Mnz
from streamfuse_builtin.fusers.or_ import Or
from streamfuse_builtin.fusers.product import Product
from streamfuse_builtin.fusers.quadratic import Quadratic
from streamfuse_builtin.fusers.quality import Quality
from streamfuse_builtin.fusers.rrf import ReciprocalRank
from streamfuse_builtin.fusers.sum import Sum
from streamfuse_builtin.fusers.vote import Vote

FUSERS: tuple[type[Fuser], ...] = (
    Sum,
    Mean,
    Quality,
    Min,
    Max,
    Median,
    Product,
    LikelihoodRatio,
    ReciprocalRank,
    Borda,
    Mnz,
    Vote,
    And,
    Or,
    Best,
    FRatio,
    Logistic,
    Quadratic,
    Gmm,
    Bks,
)
