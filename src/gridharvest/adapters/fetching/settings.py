"""The base class and the value types of the configuration's sections."""

import os
from datetime import datetime, timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gridharvest.adapters.masking import conceal
from gridharvest.common.durations import seconds_in
from gridharvest.common.errors import InputError
from gridharvest.common.instants import utc_by_default
from gridharvest.common.yaml_files.reading import FilePath


class Settings(BaseModel):
    """A section of the configuration. It refuses unknown keys and cannot be changed."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, use_attribute_docstrings=True)


def _duration(value: object) -> object:
    if not isinstance(value, str):
        return value
    if (seconds := seconds_in(value)) is None:
        raise ValueError("write a duration as 30s, 10m, 2h or 7d")
    return seconds


Instant = Annotated[datetime, AfterValidator(utc_by_default)]
Duration = Annotated[timedelta, BeforeValidator(_duration), Field(gt=timedelta(0))]


class Secret(Settings):
    """Where a secret is kept. It is read at each use, so that a renewed one needs no restart."""

    file: FilePath | None = None
    """A file that holds the secret on one line."""
    env: str | None = None
    """An environment variable that holds it."""

    @model_validator(mode="before")
    @classmethod
    def _not_inline(cls, value: object) -> object:
        if not isinstance(value, dict | cls):
            raise ValueError("a secret does not belong in this file; write {file: PATH} or {env: NAME}")
        return value

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.file is None) == (self.env is None):
            raise ValueError("give either file or env")
        return self

    def read(self) -> str:
        """Return the secret, and have it masked in all later messages. Raises `InputError` if there is none."""
        try:
            secret = self.file.read_text(encoding="utf-8-sig") if self.file else os.environ.get(str(self.env), "")
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"cannot read the secret in {self.file}: {getattr(error, 'strerror', 'not text')}"
            ) from None
        secret = secret.strip()
        # An HTTP library would quote such a header value in its error.
        if not secret or not secret.isprintable():
            place = self.file or f"the environment variable {self.env}"
            raise InputError(f"{place} must hold a secret on one line, and does not")
        conceal(secret)
        return secret
