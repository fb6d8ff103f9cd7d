"""What simulated devices remember between rounds."""

from collections.abc import Mapping

import msgspec
import polars as pl

from decocdr_ray.errors import DecocdrError
from decocdr_ray.privacy.ledger import Ledger
from decocdr_ray.protocol import Report
from decocdr_ray.storage import Location

FORMAT = 1


class DeviceState(msgspec.Struct, omit_defaults=True):
    format: int
    weights: bytes = b""  # MetaCDR's state as little-endian float32; empty until it has adapted
    ledger: Ledger = msgspec.field(default_factory=Ledger)
    round: int = 0  # the last one played
    report: Report | None = None  # of that round: playing it again resends this, at no new cost


def new_state() -> DeviceState:
    return DeviceState(FORMAT)


def write_states(file: Location, states: Mapping[str, DeviceState]) -> None:
    encoded = pl.Series(list(map(msgspec.msgpack.encode, states.values())), dtype=pl.Binary)
    file.write_table(
        pl.DataFrame({"user_id": pl.Series(list(states), dtype=pl.String), "state": encoded})
    )


def read_states(file: Location) -> dict[str, DeviceState]:
    if not file.exists():
        return {}
    decode = msgspec.msgpack.Decoder(DeviceState).decode
    states = {user_id: decode(state) for user_id, state in file.read_table().iter_rows()}
    if any(state.format != FORMAT for state in states.values()):
        raise DecocdrError(f"{file}: these device states need a newer decocdr-ray")
    return states
