"""The base class of validated value types."""

from pydantic import BaseModel, ConfigDict


class FrozenModel(BaseModel):
    """An immutable, hashable pydantic model that rejects unknown fields, NaN and infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
