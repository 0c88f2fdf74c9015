import numpy as np
from pydantic import Field

from streamfuse.plugin import AdditiveFuser, Ballot, Floats


class Product(AdditiveFuser):
    """The logarithm of the weighted product of scores between 0 and 1.

    f = sum(w * log(max(s, floor))), equation 11 of Poh and Bengio (2005). Without the floor, one matcher's 0
    would erase what all the others say. An unlisted candidate gets the floor. A matcher that does not count
    is left out, which raises the result.
    """

    name = "product"
    accepts = (0.0, 1.0)
    monotonic = True

    floor: float = Field(1e-3, gt=0, lt=0.5, description="the least that a score counts as")

    def terms(self, ballot: Ballot) -> Floats:
        # Scores that have rounded to 1 still differ in their log-survival.
        logs = np.where(ballot.scores < 0.5, np.log(ballot.scores), np.log1p(-np.exp(ballot.log_survival)))
        return np.asarray(np.maximum(logs, np.log(self.floor)))
