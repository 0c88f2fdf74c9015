import numpy as np
from pydantic import Field

from streamfuse.plugin import AdditiveFuser, Ballot, Floats, InputError


class Quality(AdditiveFuser):
    """The sum of the normalized scores, each weighted by the quality of that matcher's capture of the probe.

    f = sum(w * (q / best) * s), where q is in the context column MATCHER_quality and runs from 0 to `best`.
    Where a probe or a matcher has no quality, the matcher keeps its full weight.
    """

    name = "quality"
    monotonic = True

    column: str = Field(
        "{matcher}_quality", pattern=r"\{matcher\}", description="where each matcher's quality is"
    )
    best: float = Field(1.0, gt=0, description="the highest quality, such as 100 for NFIQ 2")

    @property
    def context_columns(self) -> tuple[str, ...]:
        return (self.column,)

    def terms(self, ballot: Ballot) -> Floats:
        given = ballot.context[self.column]
        shares = np.stack([self._shares(*own) for own in zip(ballot.matchers, given, strict=True)])
        return np.asarray(np.nan_to_num(shares, nan=1.0) * ballot.scores)

    def _shares(self, matcher: str, values: Floats) -> Floats:
        column = self.column.replace("{matcher}", matcher)
        try:
            values = values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"the column {column!r} must hold numbers: {error}.") from error
        if len(stray := values[(values < 0) | (values > self.best)]):
            raise InputError(
                f"the column {column!r} holds {stray[0]:g}, outside 0 to {self.best:g}. Give the highest "
                "quality as in quality:best=100, and leave an unknown one empty."
            )
        return values / self.best
