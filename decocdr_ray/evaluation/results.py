"""All that an evaluation found: the content of metrics.json, from which the report is drawn."""

from typing import Any, Literal

import msgspec

from decocdr_ray.evaluation.statistics import Estimate, Gain

FORMAT = 1
Family = Literal["product", "target", "pooled", "federated"]


class Costs(msgspec.Struct, frozen=True):
    """What a method gives up. Bytes are one device's payload for training and for one list."""

    cloud_sees: str
    pool_on_device: bool
    bytes_down: int
    bytes_up: int


class Figures(msgspec.Struct, frozen=True):
    """Of one method on one slice of users."""

    ndcg: Estimate
    recall: Estimate
    slate_recall: Estimate
    gauc: Estimate
    diversity: float | None
    over_raw: Gain
    """This method's NDCG over that of `raw`."""
    device_over_it: Gain


class Row(msgspec.Struct, frozen=True):
    family: Family
    slices: dict[str, Figures]
    coverage: float
    ndcg_on_used_items: float | None
    costs: Costs
    details: dict[str, Any]


class Chart(msgspec.Struct, frozen=True):
    kind: Literal["lines", "dots"]
    title: str
    measure: str
    over: str
    labels: list[str]
    series: dict[str, list[Estimate]]
    zero_line: bool = False


class Table(msgspec.Struct, frozen=True):
    title: str
    header: list[str]
    rows: list[list[str]]


class Finding(msgspec.Struct, frozen=True):
    title: str
    text: str
    points: list[str] = []
    charts: list[Chart] = []
    tables: list[Table] = []
    lists: dict[str, list[str]] = {}


class Results(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    target: str
    answer: list[str]
    protocol: str
    top: int
    slate_size: int
    users: dict[str, int]
    """Those who were scored, by slice."""
    methods: dict[str, Row]
    compared: list[str]
    """The methods of the main tables; the others belong to an experiment."""
    experiments: dict[str, Finding]
    notes: list[str]
    options: dict[str, Any]
    settings: dict[str, Any]

    def lists_whole_slates(self, method: str) -> bool:
        """GAUC and the slate's recall grow with a list's length, so they compare only then."""
        return self.methods[method].details.get("slate_size", self.slate_size) == self.slate_size
