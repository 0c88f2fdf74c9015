"""The weighted sums of FAR and FRR: Poh and Bengio's equations 21 to 23."""

import math
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from streamfuse.errors import SettingsError
from streamfuse.plugin.spec import explain_invalid


class Costs(BaseModel):
    """The defaults of the DCF are those of NIST's speaker evaluations, which the paper cites."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    alpha: Annotated[float, Field(ge=0, le=1)] = 0.5
    prior: Annotated[float, Field(gt=0, lt=1)] = 0.01
    cost_fa: Annotated[float, Field(ge=0)] = 1.0
    cost_fr: Annotated[float, Field(ge=0)] = 10.0

    @classmethod
    def checked(cls, **values: float | None) -> "Costs":
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise SettingsError(f"In the costs, {explain_invalid(error, cls.model_fields)}") from error

    def rates(self, far: Any, frr: Any) -> dict[str, Any]:
        """For numbers or for arrays."""
        return {
            "far": far,
            "frr": frr,
            "hter": (far + frr) / 2,
            "wer": self.alpha * far + (1 - self.alpha) * frr,
            "dcf": (1 - self.prior) * self.cost_fa * far + self.prior * self.cost_fr * frr,
        }


def checked_thresholds(thresholds: Iterable[float]) -> list[float]:
    numbers = [float(threshold) for threshold in thresholds]
    if not all(map(math.isfinite, numbers)):
        raise SettingsError(f"A threshold must be a finite number. Got: {', '.join(map(str, numbers))}.")
    return numbers
