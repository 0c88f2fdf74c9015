from typing import ClassVar

import numpy as np
from pydantic import Field

from streamfuse.plugin import AdditiveFuser, Ballot, Floats


class ReciprocalRank(AdditiveFuser):
    """Reciprocal rank fusion, which ignores the normalizer.

    f = sum(w / (k + rank)), after Cormack, Clarke and Buettcher (2009). Equal scores share their mean rank.
    An unlisted candidate, and a matcher that does not count, add nothing.
    """

    name = "rrf"
    # A term depends on the rank alone and falls as it grows, so scoring can leave most candidates out.
    falls_with_rank: ClassVar[bool] = True

    k: float = Field(60, ge=0, description="the higher, the less the first ranks stand out")

    def terms(self, ballot: Ballot) -> Floats:
        return np.where(ballot.listed, 1 / (self.k + ballot.ranks), 0.0)
