"""Whatever the provider sends, the randomized answer is all that depends on local events."""

import io
import random
import secrets
import zipfile

import msgspec
import onnx
import pytest
from msgspec.structs import replace

from decocdr_ray.bundle import Bundle
from decocdr_ray.device.client import PrivacySettings
from decocdr_ray.errors import DecocdrError


def with_items(change):
    return lambda slate: replace(slate, items=change(slate.items))


def with_features(change):
    return with_items(lambda items: [replace(i, features=change(i.features)) for i in items])


SLATES = {
    "honest": lambda slate: slate,
    "repeated items": with_items(lambda items: items[:2] * 10),
    "one item": with_items(lambda items: items[:1]),
    "no item": with_items(lambda items: []),
    "huge": with_items(lambda items: [replace(items[0], item_id=str(n)) for n in range(3000)]),
    "NaN features": with_features(lambda features: b"\xff" * len(features)),
    "noise": with_features(lambda features: random.Random(0).randbytes(len(features))),
    "huge trust": lambda slate: replace(slate, trust=1e300),
}


def graph(body):
    """An ONNX graph that reads the local events' counts."""
    head = '<ir_version: 8, opset_import: ["" : 17]> g (float[1, N] local_counts) => (float[A] y)'
    return onnx.parser.parse_model(head + body).SerializeToString()


TOTAL = "total = ReduceSum<keepdims=0>(local_counts)"
GRAPHS = {
    "fails if there are events": graph(
        f"<float[1, 2] table = {{0, 0}}>{{ {TOTAL} i = Cast<to=7>(total) y = Gather(table, i) }}"
    ),
    "out of range": graph(f"<float[2] big = {{1e9, -1e9}}> {{ {TOTAL} y = Mul(total, big) }}"),
    "NaN if there are none": graph(f"<float[2] z = {{0, 0}}> {{ {TOTAL} y = Div(z, total) }}"),
    "an answer per event": graph("<int64[1] n = {-1}> { y = Reshape(local_counts, n) }"),
}


@pytest.fixture
def transcripts(world, open_device, provider):
    """What the provider gets from devices with different events, less the randomized answers."""

    def play(name, events):
        provider.requests = []
        device = open_device(name, clock=lambda: 0.0)
        device.record_all(events)
        for _ in range(4):
            ranked = device.recommend(20)
            assert len({item.item_id for item in ranked}) == len(ranked) <= 20
            device.adapt()
            for item in ranked[:1]:
                device.skip(item.item_id)
                device.explain(item.item_id)
            device.report()
        options = world.shared.regions.answers
        assert [report.epsilon for report in provider.reports] == [4, 4]
        assert all(0 <= report.answer < options for report in provider.reports)
        messages = [(path, msgspec.json.decode(b or b"{}")) for path, b, _ in provider.requests]
        for _, message in messages:
            if "report" in message:
                del message["slate_id"], message["report"]["answer"]
        return messages

    others = world.events["user_id"].unique().sort()[-2:]
    return lambda: [play(f"{n}.db", world.events_of(u)) for n, u in enumerate(["none", *others])]


@pytest.mark.parametrize("slate", SLATES)
def test_no_slate_makes_the_traffic_depend_on_local_events(transcripts, provider, slate):
    provider.tamper = SLATES[slate]
    first, *others = transcripts()
    assert others == [first, first]


@pytest.mark.parametrize("fault", [*GRAPHS, "too few word weights"])
def test_no_model_makes_the_traffic_depend_on_local_events(world, transcripts, provider, fault):
    bundle = Bundle.from_bytes(world.bundle)
    if fault in GRAPHS:
        bundle = Bundle(bundle.manifest, dict.fromkeys(bundle.graphs, GRAPHS[fault]))
    else:
        space = replace(bundle.manifest.space, word_weights=b"\x01")
        bundle = Bundle(replace(bundle.manifest, space=space), bundle.graphs)
    provider.bundles["v1"] = bundle.to_bytes()
    first, *others = transcripts()
    assert others == [first, first]


def test_no_slate_changes_the_true_answer(world, open_device, provider):
    truthful = PrivacySettings(report_epsilon=20, window_epsilon=40, lifetime_epsilon=40)
    for number, provider.tamper in enumerate(SLATES.values()):
        device = open_device(f"{number}.db", privacy=truthful)
        device.record_all(world.events_of(world.user))
        for item in device.recommend(20)[:2]:
            device.click(item.item_id)
        device.report()
    assert len(provider.reports) == len(SLATES) and len(set(provider.reports)) == 1


def test_the_noise_is_the_operating_system_s(device, monkeypatch):
    draws = []
    monkeypatch.setattr(secrets.SystemRandom, "random", lambda _: draws.append(1) or 0.5)
    device.recommend(1)
    assert device.report() and draws == [1]


def zip_bomb(_):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", bytes(17 << 20))
    return buffer.getvalue()


def with_manifest(**fields):
    return lambda bundle: Bundle(replace(bundle.manifest, **fields), bundle.graphs).to_bytes()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda bundle: bundle.to_bytes()[:-100], "damaged"),
        (lambda bundle: Bundle(bundle.manifest, {}).to_bytes(), "damaged"),
        (lambda b: Bundle(b.manifest, dict.fromkeys(b.graphs, b"?")).to_bytes(), "be loaded"),
        (zip_bomb, "larger than"),
        (with_manifest(answers=1), "damaged"),
        (with_manifest(format=2), "newer client"),
        (with_manifest(statistics=1), "don't fit"),
    ],
)
def test_an_unusable_model_is_refused(world, device, provider, make, cause):
    provider.bundles["v1"] = make(Bundle.from_bytes(world.bundle))
    with pytest.raises(DecocdrError, match=cause):
        device.recommend()


def test_an_endless_slate_is_not_read(device, provider):
    provider.tamper = with_items(lambda items: items[:1] * 50_000)
    with pytest.raises(DecocdrError, match="larger than"):
        device.recommend()
