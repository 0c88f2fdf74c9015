import numpy as np

from streamfuse.plugin import AdditiveFuser, Ballot, Floats
from streamfuse_builtin.fusers.decisions import Decisions


class Vote(Decisions, AdditiveFuser):
    """The weighted number of matchers that accept the candidate.

    A matcher accepts its top candidates or, with `delta`, all above that. It never accepts an unlisted one.
    A matcher that does not count abstains. The majority vote of section 1.3 of Poh and Bengio (2005).
    """

    name = "vote"

    def terms(self, ballot: Ballot) -> Floats:
        return self.accepted(ballot).astype(np.float64)
