"""The published vectors hold for the product, and for a client written from the page alone."""

import json
import math
import random
from base64 import b64decode
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import polars as pl
import pytest

from decocdr_ray.cli.main import main
from decocdr_ray.features.hashing import hash_text, mix
from decocdr_ray.features.space import FeatureSpace
from decocdr_ray.onnx_graph import Graph
from decocdr_ray.privacy.ledger import Ledger
from decocdr_ray.privacy.mechanism import randomize
from decocdr_ray.privacy.settings import PrivacySettings

from . import second_client

VECTORS = json.loads((Path(__file__).parents[2] / "docs/device-vectors.json").read_bytes())
WORD_WEIGHTS = bytes(1 + 37 * bucket % 200 for bucket in range(32768))


@pytest.mark.parametrize("case", VECTORS["hashes"])
@pytest.mark.parametrize("copies", [1, 200_001])  # many values take another path
def test_hashes(case, copies):
    hashes = hash_text(pl.Series([case["text"]] * copies))
    assert hashes[-1] == second_client.crc32(case["text"]) == case["crc32"]
    mixed = second_client.mix(case["crc32"], case["salt"])
    assert int(mix(hashes, case["salt"])[-1]) == mixed == int(case["mix"], 16)


@pytest.mark.parametrize("case", VECTORS["items"])
def test_items(case):
    space = msgspec.convert(VECTORS["space"] | {"word_weights": WORD_WEIGHTS}, FeatureSpace)
    packed = space.encode(pl.DataFrame([case["attributes"]]))[0]
    second = second_client.pack(case["attributes"], VECTORS["space"], WORD_WEIGHTS)
    assert packed.tobytes().hex() == second.hex() == case["packed"]
    expected = [case["dense"].get(str(place), 0) for place in range(space.views.dims)]
    for found in (
        space.views.dense(packed),
        second_client.dense(second, VECTORS["space"]["views"]),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("value", ["v1:fwCBAQ==", "v1:fwCB", "v1:fwCBAQ", "v2:fwCBAQ==", "?", None])
def test_aligned_vectors(value):
    fields = VECTORS["space"] | {
        "kinds": VECTORS["space"]["kinds"] | {"taste": "aligned"},
        "views": VECTORS["space"]["views"] | {"aligned": 4},
    }
    space = msgspec.convert(fields | {"word_weights": WORD_WEIGHTS}, FeatureSpace)
    attributes = VECTORS["items"][0]["attributes"] | {"taste": value}
    packed = space.encode(pl.DataFrame([attributes], dict.fromkeys(attributes, pl.String)))[0]
    second = second_client.pack(attributes, fields, WORD_WEIGHTS)
    assert packed.tobytes() == second
    assert packed[-4:].tolist() == ([127, 0, 129, 1] if value == "v1:fwCBAQ==" else [0] * 4)
    expected = second_client.dense(second, fields["views"])
    np.testing.assert_allclose(space.views.dense(packed), expected, atol=1e-6)


@pytest.mark.parametrize("case", VECTORS["reports"])
def test_reports(case):
    noise = SimpleNamespace(random=lambda: case["u"], randrange=lambda *_: case["offset"])
    assert randomize(case["answer"], case["answers"], case["epsilon"], noise) == case["reported"]
    odds = math.exp(case["epsilon"])
    assert case["p"] == pytest.approx(odds / (odds + case["answers"] - 1))


def test_the_budget():
    ledger, days = Ledger(), VECTORS["budget"]["days"]
    sent = [
        ledger.release([0, 0], 25, PrivacySettings(), 86_400 * d, random.Random()) for d in days
    ]
    assert [report and report.question for report in sent] == VECTORS["budget"]["questions"]


def test_a_second_client_reproduces_the_worked_case_of_an_export(fitted_run, tmp_path):
    main(["export", fitted_run.root.path, f"--out={tmp_path}"])
    manifest = json.loads((tmp_path / "manifest.json").read_bytes())
    case = json.loads((tmp_path / "worked-case.json").read_bytes())
    weights = (tmp_path / "word-weights.bin").read_bytes()
    for event in case["events"]:
        expected = b64decode(event["packed"])
        event["packed"] = second_client.pack(event["attributes"], manifest["space"], weights)
        assert event["packed"] == expected
    slate = [b64decode(item["features"]) for item in case["slate"]]
    built = second_client.graph_inputs(case["events"], slate, case["trust"], "target", manifest)
    inputs = {
        n: np.array([x], np.int64 if "domains" in n else np.float32) for n, x in built.items()
    }

    def run(name):
        return Graph((tmp_path / f"{name}.onnx").read_bytes())(inputs)

    inputs["state"] = run("adapt")
    np.testing.assert_allclose(inputs["state"], case["new_state"], atol=1e-4)
    np.testing.assert_allclose(run("score"), case["scores"], atol=1e-4)
    assert run("answer").tolist() == case["answers"]
    assert np.abs(inputs["state"]).max() > 0.01
    assert np.abs(run("score") - inputs["slate_scores"]).max() > 0.01
