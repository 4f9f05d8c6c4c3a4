"""What training learns about how a site writes its data, so that a night's few rows are read the same way."""

from typing import Literal

from pydantic import BaseModel, Field

from edrisk.settings.base import Duration


class Strip(BaseModel):
    """How a label holds urine's readings: in steps or not, to how many decimals, and beside blood's or not."""

    has_steps: bool
    decimals: int
    has_blood: bool = False


class Conventions(BaseModel):
    """A site's decimal mark by table, its labels for urine's values, and the stay after which a visit has ended."""

    decimal_marks: dict[str, Literal[".", ","] | None] = Field(default_factory=dict)
    urine_strips: dict[str, Strip] = Field(default_factory=dict)
    # By label that holds a sediment's cell counts, whether it holds blood's too.
    urine_sediments: dict[str, bool] = Field(default_factory=dict)
    longest_stay: Duration | None = None
    # What the source had, so that its loss is noticed. Models that do not say come from when these were required.
    layouts: list[str] = Field(default_factory=lambda: ["emg_order", "emg_visit", "lab_master", "lab_result"])
