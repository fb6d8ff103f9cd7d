"""How to read the input files: the `data` section of the settings."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_serializer, field_validator

FormatName = Literal["amazon2014", "amazon2018", "amazon2023", "foursquare", "recbole", "tenrec"]
Repeats = Literal["keep", "distinct", "first", "last"]


class Reading(BaseModel):
    """What may differ from one file to the next."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: FormatName | None = Field(default=None, description="A published data set's layout.")
    domain: str | None = Field(
        default=None, min_length=1, description="The domain of a file without that column."
    )
    columns: dict[str, str] = Field(
        default={}, description="The file's name for each column, such as `user_id: customer`."
    )
    header: tuple[str, ...] = Field(default=(), description="Columns of a file without a header.")
    separator: str | None = Field(
        default=None, pattern=r"^[\t -!#-~]$", description="By default, the header's."
    )
    encoding: str = Field(default="utf-8", description="Of a text file, by Python's name for it.")
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark, for numbers such as `1,234`."
    )
    missing: tuple[str, ...] = Field(default=(), description="Words that mean no value.")
    float_ids: bool | None = Field(default=None, description="Whether the id `7.0` means `7`.")
    totals: tuple[str, ...] = Field(
        default=("Total", "TOTAL", "Totals", "Grand Total", "Grand total"),
        description="Words that begin a spreadsheet's row of totals.",
    )
    time_format: str | None = Field(default=None, description="A strftime format for all times.")
    time_unit: Literal["s", "ms", "us", "ns"] | None = Field(
        default=None, description="Of times that are numbers; by default each one's size tells."
    )
    day_first: bool | None = Field(default=None, description="Whether 01/02/2024 is in February.")
    row_order: bool = Field(default=False, description="Take the order of rows as `position`.")
    min_rating: float | None = Field(default=None, description="A lower `rating` is a negative.")
    conversion_words: tuple[str, ...] = Field(
        default=(), description="A `review` with none of these words is a negative."
    )
    category_tree: str | None = Field(default=None, description="Foursquare's `categories.csv`.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}") from None
        return name

    def updated(self, changes: dict[str, Any]) -> Reading:
        columns = self.columns | changes.get("columns", {})
        return self.model_copy(update=changes | {"columns": columns})


class DataSettings(Reading):
    files: dict[str, Reading] = Field(
        default={}, description="Other values for the files whose path ends in a pattern."
    )
    domains: tuple[str, ...] = Field(default=(), description="Keep these domains only.")
    repeats: Repeats = Field(
        default="keep",
        description="Keep all events, identical ones once, or a user's first or last of an item.",
    )

    @field_serializer("files")
    def _stated_keys_only(self, files: dict[str, Reading]) -> dict[str, dict[str, Any]]:
        # Written out, a default would override the general value when it is read back.
        return {key: reading.model_dump(exclude_unset=True) for key, reading in files.items()}

    def stated_for(self, path: str) -> list[dict[str, Any]]:
        """What the user said about this file, the most general first."""
        general = self.model_dump(include=set(Reading.model_fields), exclude_defaults=True)
        return [general] + [
            reading.model_dump(exclude_unset=True)
            for pattern, reading in self.files.items()
            if matches(path, pattern)
        ]


def matches(path: str, pattern: str) -> bool:
    return fnmatchcase(f"/{path}", f"*/{pattern}")
