import pytest
import torch

from decocdr_ray.config import DeviceSettings
from decocdr_ray.features.views import Views
from decocdr_ray.models.metacdr.inputs import (
    NEGATIVES,
    STATE_DIMS,
    Candidates,
    Events,
    Experience,
    Personal,
)
from decocdr_ray.models.metacdr.model import MetaCDR

VIEWS, STATISTICS = Views(text=16, facts=8, place=4), 14


def make_model(**settings):
    """With random weights where training starts from zeros, so that every path carries signal."""
    torch.manual_seed(0)
    model = MetaCDR(VIEWS, STATISTICS, DeviceSettings(**settings))
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model


def items(*shape):
    text, facts = torch.rand(*shape, 16), torch.randn(*shape, 8)
    parts = [torch.nn.functional.normalize(part, dim=-1) for part in (text, facts)]
    return torch.cat([*parts, torch.randn(*shape, 3), torch.ones(*shape, 1)], dim=-1)


def events(count):
    return Events(items(1, count), torch.randint(1, 5, (1, count)).float(), torch.rand(1, count))


@pytest.fixture
def device():
    torch.manual_seed(1)
    return Experience(events(9), torch.randint(3, (1, 9)), events(4)), items(1, NEGATIVES)


def slate(count=20):
    return Candidates(items(1, count), torch.randn(1, count, STATISTICS), torch.randn(1, count))


def test_adaptation_is_pure_and_moves_every_part_of_the_state(device):
    model, start = make_model(), torch.zeros(1, STATE_DIMS)
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).clone()
    first = model.adapt(start, *device)
    assert torch.equal(first, model.adapt(start, *device))
    assert not start.any()
    assert torch.equal(weights, torch.nn.utils.parameters_to_vector(model.parameters()))
    assert [name for name, part in Personal.of(first)._asdict().items() if not part.any()] == []


def test_meta_learning_reaches_every_shared_weight(device):
    model, (seen, negatives) = make_model(), device
    state = model.adapt(torch.zeros(1, STATE_DIMS), seen, negatives)
    model.score(state, seen, slate(), torch.ones(())).log_softmax(1)[0, 0].backward()
    assert [n for n, w in model.named_parameters() if w.grad is None or not w.grad.any()] == []


@pytest.mark.parametrize("change", [{"masking": 0}, {"pair_weight": 0}, {"local_weight": 0.1}])
def test_each_setting_of_the_paper_changes_adaptation(device, change):
    start = torch.zeros(1, STATE_DIMS)
    usual, changed = make_model().adapt(start, *device), make_model(**change).adapt(start, *device)
    assert (usual - changed).abs().max() > 1e-4


@pytest.mark.parametrize(
    ("module", "weight"),
    [
        ("gfe", "gfe.encoder.weight"),
        ("mel", "mel.from_statistics.weight"),
        ("mel", "mel.reach.weight"),
        ("trans_gate", "metric.trans_gate.values"),
    ],
)
def test_a_module_that_is_left_out_has_no_say_in_the_score(device, module, weight):
    model, state = make_model(without=(module,)), torch.zeros(1, STATE_DIMS)
    model.score(state, device[0], slate(), torch.ones(())).sum().backward()
    gradient = model.get_parameter(weight).grad
    assert gradient is None or not gradient.any()


def test_the_warm_up_function_descends_its_loss(device):
    model, (seen, negatives) = make_model(), device
    start = torch.zeros(1, STATE_DIMS)
    local, target = (
        model.gfe(model.sketch(e.content), Personal.of(start))[0] for e in (seen.local, seen.target)
    )
    before, after = (
        model.mel.loss(local, seen.local, target, seen.target, Personal.of(state))
        for state in (start, model.adapt(start, seen, negatives))
    )
    assert after < before


def test_the_cloud_s_scores_stand_without_local_events_or_trust(device):
    model, (seen, _), offered = make_model(), device, slate()
    state = torch.zeros(1, STATE_DIMS)
    empty = seen._replace(local=seen.local._replace(counts=torch.zeros(1, 9)))
    assert not torch.equal(model.score(state, seen, offered, torch.ones(())), offered.scores)
    assert torch.equal(model.score(state, empty, offered, torch.ones(())), offered.scores)
    assert torch.equal(model.score(state, seen, offered, torch.zeros(())), offered.scores)


def test_a_new_model_already_prefers_what_is_near_local_events(device):
    model, (seen, _) = MetaCDR(VIEWS, STATISTICS, DeviceSettings()), device
    content = torch.cat([seen.local.content[:, :1], items(1, 1)], dim=1)
    content[0, 1, VIEWS.spans["place"].start] += 50  # km
    offered = Candidates(content, torch.zeros(1, 2, STATISTICS), torch.zeros(1, 2))
    near, far = model.score(torch.zeros(1, STATE_DIMS), seen, offered, torch.ones(()))[0]
    assert near > far


def test_the_paper_s_score_ignores_the_cloud_s_order_but_for_ties(device):
    model, (seen, _), offered = make_model(score="density"), device, slate()
    state, trust = torch.zeros(1, STATE_DIMS), torch.ones(())
    reversed_order = offered._replace(scores=-offered.scores)
    scores = model.score(state, seen, offered, trust)
    assert (scores - model.score(state, seen, reversed_order, trust)).abs().max() < 1e-3
    empty = seen._replace(local=seen.local._replace(counts=torch.zeros(1, 9)))
    assert torch.equal(
        model.score(state, empty, offered, trust).argsort(), offered.scores.argsort()
    )
