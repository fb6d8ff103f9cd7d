import shutil

import numpy as np
import onnx
import pytest
import torch

from decocdr_ray.api.exporting import export
from decocdr_ray.bundle import Bundle
from decocdr_ray.errors import DecocdrError
from decocdr_ray.models import bundle, graphs
from decocdr_ray.onnx_graph import Graph


def test_the_bundle_is_small_and_uses_standard_operators_only(world):
    assert len(world.bundle) < 250_000
    for graph in Bundle.from_bytes(world.bundle).graphs.values():
        model = onnx.load_from_string(graph)
        onnx.checker.check_model(model)
        assert {node.domain for node in model.graph.node} == {""}


def test_adaptation_goes_on_from_any_state_as_in_torch(world):
    adapt = Graph(Bundle.from_bytes(world.bundle).graphs["adapt"])
    sizes = graphs.SIZES
    inputs = bundle._examples(world.shared, sizes.local_events, sizes.target_events, 1, seed=5)
    for _ in range(3):
        found = adapt({name: values.numpy() for name, values in inputs.items()})
        before, inputs["state"] = inputs["state"], graphs.adapt(world.shared.metacdr, inputs)
        assert (inputs["state"] - before).abs().max() > 0.01
        np.testing.assert_allclose(found, inputs["state"], atol=1e-4)


def test_a_graph_that_differs_from_torch_is_not_published(world):
    def keeps_a_length(_, inputs):
        return inputs["slate_scores"] / len(inputs["slate_scores"][0].tolist())

    with pytest.raises(DecocdrError, match="other scores than torch"):
        bundle._export(world.shared, keeps_a_length, torch.nn.Module(), "scores", free=True)


def test_it_needs_the_cloud_s_folder_only_and_replaces_only_an_export(world, fitted_run, tmp_path):
    run, out = tmp_path / "run", tmp_path / "out"
    shutil.copytree(fitted_run.cloud.root.path, run / "cloud")
    assert export(run, out=out) == export(run, out=out, version="v1")
    assert (out / "device-model.zip").read_bytes() == world.bundle
    assert {file.stem for file in out.glob("*.onnx")} == {"adapt", "score", "answer"}

    (tmp_path / "manifest.json").write_text("an app's own")
    for arguments, cause in [
        ({"run": run, "out": tmp_path}, "no export's"),
        ({"run": run, "out": tmp_path / "manifest.json"}, "is a file"),
        ({"run": run, "out": out, "version": "v99"}, "v99"),
        ({"run": out, "out": out}, "no model here"),
    ]:
        with pytest.raises(DecocdrError, match=cause):
            export(**arguments)
    assert (tmp_path / "manifest.json").read_text() == "an app's own"
