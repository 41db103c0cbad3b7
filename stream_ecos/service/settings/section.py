"""What the sections of the settings share."""

import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
)


def _without_password(location: str) -> str:
    if re.search(r"://[^/:]*:[^/]*@", location):
        raise ValueError("a password in the URL would reach the logs: give it in the environment")
    return location


Location = Annotated[str, AfterValidator(_without_password)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
