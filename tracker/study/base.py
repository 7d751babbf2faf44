"""What all settings share."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A frozen section of a study, in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
