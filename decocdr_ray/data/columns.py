"""Which of a file's columns is which of the product's."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from decocdr_ray.data import limits
from decocdr_ray.data.schema import SINGLE_VALUED
from decocdr_ray.errors import DecocdrError


@lru_cache(limits.COLUMNS)
def tidy(column: str) -> str:
    """A column without a name, such as pandas' index, gets an empty one."""
    if re.fullmatch(r"__index_level_\d+__|Unnamed: \d+", column):
        return ""
    # RecBole writes a type after each name.
    untyped = re.sub(r":(token|float)(_seq)?$", "", column.strip().lower())
    return re.sub(r"[\s-]+", "_", untyped)


def squashed(column: str) -> str:
    """The same for `user_id`, `User ID` and `userId`."""
    return tidy(column).replace("_", "")


_OWN_NAMES = {squashed(name): name for name in SINGLE_VALUED}


@dataclass(frozen=True)
class Columns:
    mapping: Mapping[str, str]
    """The file's name for some of the product's."""
    wanted: frozenset[str] | None
    """The product's names to read; None for every column."""

    def select(self, header: Sequence[str]) -> dict[str, list[str]]:
        """The file's columns under the product's names. A mapped column comes first."""
        by_key = defaultdict(list)
        for column in header:
            by_key[squashed(column)].append(column)
        mapped = {name: by_key.get(squashed(own), []) for name, own in self.mapping.items()}
        taken = {column for columns in mapped.values() for column in columns}
        selected = {name: [*columns] for name, columns in mapped.items() if columns}
        for column in header:
            if column not in taken:
                name = _OWN_NAMES.get(squashed(column), tidy(column))
                selected.setdefault(name, []).append(column)
        selected = {name: columns for name, columns in selected.items() if self._wants(name)}
        check_width(len(selected))
        return selected

    def check(self, header: Sequence[str]) -> None:
        """Refuse a header whose names can't be told apart."""
        check_width(len(header))
        for columns in self.select(header).values():
            if Counter(map(squashed, columns))[squashed(columns[0])] > 1:
                raise DecocdrError(f"the header has column {tidy(columns[0])} more than once")

    def _wants(self, name: str) -> bool:
        if self.wanted is not None:
            return name in self.wanted
        if re.fullmatch(r"\*|\^.*\$", name):
            raise DecocdrError(f"rename column {name}: Polars takes that name for a pattern")
        return bool(name)


def check_width(columns: int) -> None:
    if columns > limits.COLUMNS:
        raise DecocdrError(f"has more columns than the limit of {limits.COLUMNS:,}")
