"""When a model is re-optimised, on how many rows, and what a challenger must show."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class TuningSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    enabled: bool = Field(default=True, description="Re-optimise the model as it runs.")
    window_rows: int = Field(
        default=3000,
        ge=10,
        le=1_000_000,
        description="Labelled rows in a window; a young model's are shorter.",
    )
    min_window_rows: int = Field(
        default=200, ge=4, description="A window that closes with fewer rows is skipped."
    )
    window_seconds: float = Field(
        default=900, gt=0, description="A window closes after this long, full or not."
    )
    every_rows: int = Field(
        default=100_000, ge=0, description="Most labelled rows between runs; a young model's come sooner."
    )
    every_seconds: float = Field(
        default=3600, gt=0, description="Most seconds between runs, while labelled rows arrive."
    )
    drift_cooldown_rows: int = Field(
        default=10_000, ge=0, description="Fewest rows between a run and one that drift starts."
    )
    split: Literal["chronological", "stratified", "grouped"] = Field(
        default="chronological",
        description="How a window is cut into train and test rows. Groups are Kafka keys.",
    )
    population: int = Field(default=20, ge=2, description="Individuals in a generation.")
    generations: int = Field(
        default=20, ge=1, description="Most generations in a run; it ends after 3 without a gain."
    )
    size_weight: float = Field(
        default=0.0,
        ge=0,
        description="The error that halving the nodes is worth to the search, such as 0.004.",
    )
    trial_rows: int = Field(
        default=8000, ge=10, le=1_000_000, description="Most labelled rows that a challenger's trial takes."
    )
    margin: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="The most error that clearly smaller challengers may add in all, such as 0.01.",
    )
    backlog_rows: int = Field(
        default=20_000,
        ge=0,
        description="Most rows kept for a challenger to catch up on. Beyond them, its parameters are tried "
        "on a copy of the live model.",
    )
    seed: int = Field(default=0, ge=0, description="Seeds the search.")

    @model_validator(mode="after")
    def _fit_the_window(self) -> Self:
        if "min_window_rows" in self.model_fields_set and self.min_window_rows > self.window_rows:
            raise ValueError("min_window_rows must not exceed window_rows")
        return self

    @property
    def fewest_rows(self) -> int:
        return min(self.min_window_rows, self.window_rows)
