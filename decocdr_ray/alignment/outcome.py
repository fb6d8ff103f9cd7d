"""What a run's summary says about alignment."""

import msgspec


class Provider(msgspec.Struct, frozen=True):
    """What alignment came to in one domain."""

    vectors: int = 0
    pairs: int = 0
    none_because: str | None = None

    def __str__(self) -> str:
        if self.none_because:
            return f"no vectors ({self.none_because})"
        tie = f"{self.pairs:,} pairs with the target" if self.pairs else "the anchor"
        return f"{self.vectors:,} vectors; {tie}"
