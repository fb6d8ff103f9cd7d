"""The small model that the cloud publishes to every device."""

from __future__ import annotations

from dataclasses import dataclass

import msgspec
import numpy as np
import safetensors.torch
import torch
from torch import nn

from decocdr_ray.config import DeviceSettings
from decocdr_ray.errors import DecocdrError
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.models.metacdr.model import MetaCDR
from decocdr_ray.models.regions import Regions
from decocdr_ray.slates import feature_layout

FORMAT = 1


class _Header(msgspec.Struct):
    format: int
    space: FeatureSpace
    statistics: int
    region_view: str
    regions: int
    settings: dict


@dataclass(frozen=True)
class SharedModel:
    space: FeatureSpace
    regions: Regions
    metacdr: MetaCDR
    settings: DeviceSettings

    @property
    def feature_layout(self) -> np.dtype:
        return feature_layout(self.metacdr.statistics, self.space.views.packed_bytes)

    def to_bytes(self) -> bytes:
        """A safetensors file. The tensor `header` holds MessagePack."""
        header = _Header(
            FORMAT,
            self.space,
            self.metacdr.statistics,
            self.regions.view,
            self.regions.count,
            self.settings.model_dump(),
        )
        encoded = torch.frombuffer(bytearray(msgspec.msgpack.encode(header)), dtype=torch.uint8)
        return safetensors.torch.save({"header": encoded, **self._networks().state_dict()})

    @classmethod
    def from_bytes(cls, content: bytes) -> SharedModel:
        tensors = safetensors.torch.load(content)
        fields = msgspec.msgpack.decode(tensors.pop("header").numpy().tobytes())
        if fields["format"] != FORMAT:
            raise DecocdrError(f"the device model has format {fields['format']}, not {FORMAT}")
        header = msgspec.convert(fields, _Header)
        views, settings = header.space.views, DeviceSettings(**header.settings)
        metacdr = MetaCDR(views, header.statistics, settings)
        model = cls(
            header.space, Regions(views, header.region_view, header.regions), metacdr, settings
        )
        model._networks().requires_grad_(False).load_state_dict(tensors)
        return model

    def _networks(self) -> nn.Module:
        return nn.ModuleDict({"regions": self.regions, "metacdr": self.metacdr})
