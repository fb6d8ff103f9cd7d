"""Attributes of items and users, mapped into one space that all domains share."""

from typing import Literal

Kind = Literal["text", "category", "number", "lat", "lon", "aligned", "ignore"]
