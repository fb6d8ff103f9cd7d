"""The GPU paths, on a stand-in device.

It computes on the CPU, but refuses what CUDA refuses: to mix with CPU tensors, and to be read by
NumPy. That shows that every tensor is where it must be. It shows nothing about CUDA itself.
"""

import sys
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from decocdr_ray import Run, accelerator

aten = torch.ops.aten
STAND_IN = torch.device("meta")
TAKE_CPU_INDICES = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default}


class Elsewhere(torch.Tensor):
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        own = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=STAND_IN, **layout
        )
        own.held = values
        return own

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments, named=None):
        return compute(operation, arguments, named or {})


def compute(operation, arguments, named):
    checked = (arguments[0], *arguments[2:]) if operation in TAKE_CPU_INDICES else arguments
    tensors = [x for x in tree_leaves((checked, named)) if isinstance(x, torch.Tensor)]
    away = any(isinstance(x, Elsewhere) for x in tensors)
    if away and operation is not aten.copy_.default:
        assert all(isinstance(x, Elsewhere) or not x.dim() for x in tensors), operation
    if named.get("device"):
        away, named = named["device"] == STAND_IN, named | {"device": torch.device("cpu")}
    elif operation is aten.index.Tensor and not away:
        assert not any(isinstance(x, Elsewhere) for x in arguments[1]), operation
    plain, named = tree_map_only(Elsewhere, lambda x: x.held, (arguments, named))
    result = operation(*plain, **named)
    if plain and result is plain[0] and operation._schema.is_mutable:
        return arguments[0]
    return tree_map_only(torch.Tensor, Elsewhere, result) if away else result


class Device(TorchDispatchMode):
    """Catches the tensors that are made on the stand-in or moved there, and notes by whom."""

    def __init__(self):
        super().__init__()
        self.users = Counter()

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        if operation is aten.mm.default and isinstance(arguments[0], Elsewhere):
            frame = sys._getframe()
            while frame := frame.f_back:
                self.users[frame.f_code.co_name] += 1
        return compute(operation, arguments, named or {})


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(accelerator, "_device", STAND_IN)
    # Two things that hold for CUDA: Adam may be fused, and a move keeps a parameter's identity.
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", id)
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    with Device() as device:
        yield device


def test_training_item_encoding_and_devices_give_the_same_lists_elsewhere(
    fit_in_process, quick_settings, synthetic, request, monkeypatch
):
    monkeypatch.setattr("decocdr_ray.cloud.training.towers._MIN_STEPS", 4)
    users = synthetic.users.read_text().split()[1:20]
    settings = quick_settings(
        ranking={"cuts": 1, "episodes": 200, "steps": 3},
        device={"meta_steps": 2},
        feedback={"steps": 4, "rounds": 1, "slate_size": 20},
    )

    def scores():
        run = Run(fit_in_process(settings).root.path)
        return run.recommend(users, stage="device")["score"].to_numpy()

    here = scores()
    device = request.getfixturevalue("stand_in")
    np.testing.assert_allclose(scores(), here, atol=0.02)
    stages = "propagate loss _train_ranker meta_learn start_second_step best_trust adapt score"
    assert set(stages.split()) <= set(device.users)
