"""How much a device may tell. The device sets this; no message from the cloud can change it."""

from pydantic import BaseModel, ConfigDict, Field


class PrivacySettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    report_epsilon: float = Field(default=4, gt=0, le=20, description="Cost of one report.")
    window_epsilon: float = Field(
        default=8, ge=0, description="Most that a device spends in a window."
    )
    window_days: float = Field(default=30, gt=0, description="Length of that window.")
    lifetime_epsilon: float = Field(default=32, ge=0, description="Most that a device ever spends.")
    exact: bool = Field(
        default=False, description="Send true answers, without any privacy or budget."
    )
