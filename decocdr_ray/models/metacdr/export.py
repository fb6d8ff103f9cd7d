"""Turns a torch function into an ONNX graph, by tracing it.

It uses torch's TorchScript exporter, which takes under a third of the newer one's time here.
"""

import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import onnx
import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode

OPSET = 17
Function = Callable[[Any, Mapping[str, Tensor]], Tensor]


def export_graph(
    function: Function,
    network: nn.Module,
    inputs: Mapping[str, Tensor],
    output: str,
    free_axes: Mapping[str, str] | None = None,
) -> bytes:
    """`free_axes` names the inputs whose second axis may have any length.

    Only a function without them may take gradients. Inputs that it ignores are left out.
    """
    module: nn.Module = _Positional(function, network, list(inputs)).eval()
    file = io.BytesIO()
    torch.onnx.register_custom_op_symbolic("aten::any", _any, OPSET)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        module = module if free_axes else _Plain(module, *inputs.values())
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=[output],
            dynamic_axes={name: {1: axis} for name, axis in (free_axes or {}).items()},
            opset_version=OPSET,
            dynamo=False,
        )
    return _compact(onnx.load_from_string(file.getvalue())).SerializeToString()


class _Positional(nn.Module):
    def __init__(self, function: Function, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.function, self.network, self.names = function, network, names

    def forward(self, *inputs: Tensor) -> Tensor:
        with _FasterInOnnx():
            return self.function(self.network, dict(zip(self.names, inputs, strict=True)))


class _FasterInOnnx(TorchFunctionMode):
    """Spells out the operations for which ONNX Runtime has no vectorized kernel."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        match func, args, kwargs or None:
            case Tensor.logsumexp, (values, int(dim)), None:
                top = values.detach().amax(dim, keepdim=True).clamp(min=-1e30)
                return (values - top).exp().sum(dim).log() + top.squeeze(dim)
            case Tensor.pow, (values, int(3)), None:
                return values * values * values
        return func(*args, **kwargs or {})


class _Plain(nn.Module):
    """The same function with its gradients spelled out as ordinary operations, which ONNX has."""

    def __init__(self, module: nn.Module, *inputs: Tensor) -> None:
        super().__init__()
        decompositions: dict = torch.export.default_decompositions().materialize()
        self.traced: fx.GraphModule = make_fx(module, decompositions)(*inputs)
        self.traced.graph.eliminate_dead_code()
        for node in self.traced.graph.nodes:
            node.target = _RESPELLED.get(node.target, node.target)
        self.traced.recompile()

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.traced(*inputs)


def _cast(values: Tensor, dtype: torch.dtype | None = None, **_: object) -> Tensor:
    return values.to(dtype or values.dtype)


def _softmax(values: Tensor, dim: int, _: bool) -> Tensor:
    return values.softmax(dim)


def _log_softmax(values: Tensor, dim: int, _: bool) -> Tensor:
    return values.log_softmax(dim)


def _sum(values: Tensor, dims: list[int] | None, keepdim: bool = False, **_: object) -> Tensor:
    return values.sum(dims or list(range(values.dim())), keepdim)


def _squeeze(values: Tensor, dims: list[int]) -> Tensor:
    for dim in sorted((dim % values.dim() for dim in dims), reverse=True):
        values = values.squeeze(dim)
    return values


def _slice_scatter(whole: Tensor, part: Tensor, dim: int = 0, *bounds: int | None) -> Tensor:
    start, stop, step = (*bounds, None, None, None)[:3]
    whole = whole.clone()
    whole[(slice(None),) * (dim % whole.dim()) + (slice(start, stop, step),)] = part
    return whole


def _select_scatter(whole: Tensor, part: Tensor, dim: int, index: int) -> Tensor:
    return _slice_scatter(whole, part.unsqueeze(dim), dim, index, index + 1 or None)


# Operations that only a decomposed graph has, and that the exporter doesn't know by these names.
_aten = torch.ops.aten
_RESPELLED: dict[object, Callable[..., Tensor]] = {
    _aten._to_copy.default: _cast,
    _aten._softmax.default: _softmax,
    _aten._log_softmax.default: _log_softmax,
    _aten.sum.dim_IntList: _sum,
    _aten.squeeze.dims: _squeeze,
    _aten.slice_scatter.default: _slice_scatter,
    _aten.select_scatter.default: _select_scatter,
}


def _any(graph: Any, values: Any, *axis: Any) -> Any:
    """The exporter's own `any` rounds to integers first, so it takes 0.5 for false."""
    from torch.onnx import symbolic_opset9

    return symbolic_opset9._any(graph, graph.op("Cast", values, to_i=onnx.TensorProto.BOOL), *axis)


def _compact(model: onnx.ModelProto) -> onnx.ModelProto:
    """Short names, and each constant once: otherwise these outweigh the weights."""
    graph = model.graph
    names = {"": ""} | {value.name: value.name for value in (*graph.input, *graph.output)}
    constants: dict[bytes, str] = {}
    for weight in graph.initializer:
        names[weight.name] = weight.name
    kept = []
    for node in graph.node:
        if node.op_type == "Constant":
            value = node.attribute[0].SerializeToString()
            if value in constants:
                names[node.output[0]] = constants[value]
                continue
            constants[value] = names.setdefault(node.output[0], str(len(names)))
        node.ClearField("name")
        node.input[:] = [names[name] for name in node.input]
        node.output[:] = [names.setdefault(name, str(len(names))) for name in node.output]
        kept.append(node)
    graph.ClearField("node")
    graph.node.extend(kept)
    return model
