"""What a run's summary says about alignment."""

import msgspec


class Provider(msgspec.Struct, frozen=True):
    """What alignment came to in one domain."""

    vectors: int = 0
    pairs: int = 0
    none_because: str | None = None
