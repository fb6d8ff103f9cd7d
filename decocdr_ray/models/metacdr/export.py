"""MetaCDR's adaptation as an ONNX graph, generated from the torch modules."""

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from decocdr_ray.models.metacdr.inputs import (
    MAX_LOCAL_EVENTS,
    MAX_TARGET_EVENTS,
    NEGATIVES,
    STATE_DIMS,
    Events,
    Experience,
)
from decocdr_ray.models.metacdr.model import MetaCDR


def blank_inputs(model: MetaCDR) -> dict[str, Tensor]:
    """The graph's inputs for one device that has seen nothing. Events fill them from the front."""
    inputs = {"state": torch.zeros(1, STATE_DIMS)}
    for name, events in (("local", MAX_LOCAL_EVENTS), ("target", MAX_TARGET_EVENTS)):
        inputs[f"{name}_content"] = torch.zeros(1, events, model.views.dims)
        inputs[f"{name}_counts"] = torch.zeros(1, events)
        inputs[f"{name}_ages"] = torch.zeros(1, events)
    inputs["domains"] = torch.zeros(1, MAX_LOCAL_EVENTS, dtype=torch.long)
    inputs["negatives"] = torch.zeros(1, NEGATIVES, model.views.dims)
    return inputs


def export_adaptation(model: MetaCDR) -> bytes:
    """State in, `new_state` out."""

    def adapt(state: Tensor, *inputs: Tensor) -> Tensor:
        *events, domains, negatives = inputs
        return model.adapt(
            state, Experience(Events(*events[:3]), domains, Events(*events[3:])), negatives
        )

    inputs = blank_inputs(model)
    # Tracing turns the gradients into ordinary operations, which ONNX has.
    plain_operations: dict = torch.export.default_decompositions().materialize()
    with torch.no_grad():
        graph: nn.Module = make_fx(adapt, plain_operations)(*inputs.values())
    program = torch.onnx.export(
        graph.eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=["new_state"],
        verbose=False,
    )
    assert program is not None
    return program.model_proto.SerializeToString()
