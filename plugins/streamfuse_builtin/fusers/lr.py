from streamfuse.plugin import Ballot, Floats
from streamfuse_builtin.fusers.product import Product


class LikelihoodRatio(Product):
    """The logarithm of the product of the odds that w-scores give.

    f = sum(w * log(max(s, floor) / (1 - s))), the likelihood ratio that section 4 of Scheirer et al. (2010)
    suggests. 1 - s is kept as a logarithm, so strong evidence does not saturate. An unlisted candidate gets
    the floor. A matcher that does not count adds nothing, as even odds would.
    """

    name = "lr"

    def terms(self, ballot: Ballot) -> Floats:
        return super().terms(ballot) - ballot.log_survival
