"""One trained model, and its form as files. None of them holds a pickle or names a user."""

from __future__ import annotations

import dataclasses
import io
from collections.abc import Mapping
from dataclasses import dataclass

import faiss
import msgspec
import numpy as np
import polars as pl
import safetensors.numpy
import safetensors.torch
from torch import nn

from decocdr_ray.cloud.audience import feature_count
from decocdr_ray.cloud.log import Clock
from decocdr_ray.cloud.pool import Pool
from decocdr_ray.cloud.retrieval import Retriever
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.models.metarm import SubnetworkA, SubnetworkB
from decocdr_ray.models.shared import SharedModel
from decocdr_ray.models.towers import ItemTower, UserTower

DESCRIPTION_FILE = "description.json"
SECOND_STEP_FILE = "second-step.safetensors"
DEVICE_FILE = "device.safetensors"
_POOL_ARRAYS = [field.name for field in dataclasses.fields(Pool) if field.name != "views"]


class Description(msgspec.Struct, frozen=True):
    clock: Clock
    profile_space: FeatureSpace
    candidates: int
    slate_size: int
    covering: float  # the boldness of `choose_slates`
    unreadable: dict[str, int]  # per numeric attribute, the values that were taken as missing

    @classmethod
    def from_bytes(cls, content: bytes) -> Description:
        return msgspec.json.decode(content, type=cls)


class FirstStep(nn.Module):
    def __init__(self, items: ItemTower, users: UserTower, ranker: SubnetworkA) -> None:
        super().__init__()
        self.items, self.users, self.ranker = items, users, ranker


@dataclass(frozen=True)
class Model:
    description: Description
    item_ids: pl.Series
    pool: Pool
    retriever: Retriever
    first_step: FirstStep
    second_step: SubnetworkB
    shared: SharedModel

    def to_files(self) -> dict[str, bytes]:
        item_ids = io.BytesIO()
        self.item_ids.to_frame().write_parquet(item_ids)
        arrays = self.pool.arrays()
        arrays |= {"by_appeal": self.retriever.by_appeal, "by_region": self.retriever.by_region}
        return {
            DESCRIPTION_FILE: msgspec.json.encode(self.description),
            "item-ids.parquet": item_ids.getvalue(),
            # A file each, so that a reader holds one at a time, and only those that it needs.
            **{f"{name}.safetensors": _array_file(array) for name, array in arrays.items()},
            "index.faiss": faiss.serialize_index(self.retriever.index).tobytes(),
            "first-step.safetensors": weights_file(self.first_step),
            SECOND_STEP_FILE: weights_file(self.second_step),
            DEVICE_FILE: self.shared.to_bytes(),
        }

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Model:
        description = Description.from_bytes(files[DESCRIPTION_FILE])
        shared = SharedModel.from_bytes(files[DEVICE_FILE])
        pool = Pool(shared.space.views, **{name: read_array(files, name) for name in _POOL_ARRAYS})
        index = faiss.read_index(faiss.PyCallbackIOReader(io.BytesIO(files["index.faiss"]).read))
        dims = pool.vectors.shape[1]
        first_step = FirstStep(
            ItemTower(pool.views.plain, dims),
            UserTower(description.profile_space.views, dims),
            SubnetworkA(feature_count(pool)),
        )
        first_step.load_state_dict(safetensors.torch.load(files["first-step.safetensors"]))
        return cls(
            description,
            pl.read_parquet(files["item-ids.parquet"]).to_series(),
            pool,
            Retriever(index, read_array(files, "by_appeal"), read_array(files, "by_region")),
            first_step,
            read_second_step(files, shared),
            shared,
        )


def read_second_step(files: Mapping[str, bytes], shared: SharedModel) -> SubnetworkB:
    network = SubnetworkB(shared.regions)
    network.load_state_dict(safetensors.torch.load(files[SECOND_STEP_FILE]))
    return network


def read_array(files: Mapping[str, bytes], name: str) -> np.ndarray:
    return safetensors.numpy.load(files[f"{name}.safetensors"])["array"]


def _array_file(array: np.ndarray) -> bytes:
    # It writes an array's memory as it lies, whatever its strides.
    return safetensors.numpy.save({"array": np.ascontiguousarray(array)})


def weights_file(network: nn.Module) -> bytes:
    weights = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    return safetensors.torch.save(weights)
