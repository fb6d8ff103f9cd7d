import json
from types import SimpleNamespace

import polars as pl
import pytest
import yaml

from decocdr_ray.api.auditing import audit
from decocdr_ray.cli.main import main
from decocdr_ray.config import Settings
from decocdr_ray.data.synthetic import write_synthetic_logs
from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.audit.study import reportings

HOSTILE = "<script>$x$"
TINY = {
    "retrieval": {"candidates": 100, "epochs": 2},
    "ranking": {"cuts": 2, "episodes": 600, "steps": 30},
    "device": {"meta_steps": 20},
    "feedback": {"steps": 10},
    "privacy": {"window_epsilon": 4, "lifetime_epsilon": 12},
}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The column HOSTILE holds the category; `unrelated` differs by chance between local items."""
    folder = tmp_path_factory.mktemp("audited")
    logs = write_synthetic_logs(folder, users=360, items=200, seed=2)
    items = pl.read_csv(logs.items, infer_schema=False).rename({"category": HOSTILE})
    unrelated = pl.when(pl.col("domain") != logs.target).then(pl.int_range(pl.len()) % 2)
    items.select("item_id", "domain", HOSTILE, unrelated=unrelated).write_csv(folder / "items.csv")
    (folder / "settings.yaml").write_text(yaml.safe_dump(TINY))
    return SimpleNamespace(
        events=logs.events, items=folder / "items.csv", target=logs.target, folder=folder
    )


@pytest.fixture(scope="module")
def audited(logs):
    named = [f"--{name}={getattr(logs, name)}" for name in ("events", "items", "target")]
    out, config = logs.folder / "audit", f"--config={logs.folder / 'settings.yaml'}"
    traits = [f"--trait={HOSTILE}", "--trait=unrelated"]
    main(["audit", *named, *traits, config, f"--out={out}", "--epsilons", "0.1"])
    return out


def gains(audited, trait):
    scenarios = json.loads((audited / "audit.json").read_bytes())["scenarios"]
    return {each["name"]: each["leaks"][trait]["gain"] for each in scenarios}


def test_the_attack_finds_a_planted_trait_as_far_as_epsilon_lets_it(audited):
    found = gains(audited, HOSTILE)
    faint, usual, exact = (found[f"1 report{n}"] for n in (" at ε = 0.1", " at ε = 4", ", exact"))
    assert faint["low"] <= 0 < usual["low"]
    assert faint["value"] < usual["value"] < exact["value"]
    assert usual["value"] < found["a lifetime: 3 at ε = 4"]["value"]


def test_clicks_leak_only_through_reranking(audited):
    found = gains(audited, HOSTILE)
    assert found["no report; 5 clicks on a list not re-ranked"]["low"] <= 0
    assert found["no report; 5 clicks on a re-ranked list"]["low"] > 0


def test_a_trait_that_nothing_depends_on_is_not_found(audited):
    assert max(gain["value"] for gain in gains(audited, "unrelated").values()) < 0.08


def test_it_leaves_a_page_with_plots_and_nothing_private(audited):
    assert {file.name for file in audited.iterdir()} == {"audit.html", "audit.json"}
    page = (audited / "audit.html").read_text()
    assert page.count('<img src="data:image/svg+xml') == 2
    assert "<script" not in page and "&lt;script&gt;$x$" in page
    assert "user-" not in page + (audited / "audit.json").read_text()


def test_by_default_it_tries_several_epsilons_a_lifetime_and_exact_feedback():
    tried = list(reportings(Settings(), [1, 2, 4, 8]))
    assert [(each.reports, each.epsilon) for each in tried] == [
        *[(0, 4), (2, 4), (2, 1), (2, 2), (2, 8)],
        *[(8, 4), (2, None)],
    ]
    assert tried[-2].applied(Settings()).privacy.window_epsilon == 32


def test_what_cannot_be_audited_is_refused_before_training(logs, audited, tmp_path):
    events = pl.read_csv(logs.events, infer_schema=False)
    usual = {"events": logs.events, "items": logs.items, "target": logs.target, "out": tmp_path}
    for change, cause in [
        ({"out": audited}, "already holds"),
        ({"epsilons": [float("nan")]}, "values of ε"),
        ({"traits": ["shoe size"]}, "shoe size"),
        ({"events": events.filter(domain=logs.target)}, "users with local events"),
    ]:
        with pytest.raises(DecocdrError, match=cause):
            audit(**usual | change)
    assert list(tmp_path.iterdir()) == []


def test_undated_local_logs_can_be_audited_with_the_cut_that_the_error_names(logs, tmp_path):
    events = pl.read_csv(logs.events, infer_schema=False)
    undated = events.with_columns(pl.when(domain=logs.target).then("timestamp"))
    undated.write_csv(tmp_path / "events.csv")
    line = ["audit", f"--events={tmp_path / 'events.csv'}", f"--target={logs.target}"]
    line += [f"--out={tmp_path / 'out'}", "--trait=shoe size"]
    with pytest.raises(SystemExit, match="use --cut random"):
        main(line)
    with pytest.raises(SystemExit, match="no trait can be made of"):  # the first check after it
        main([*line, "--cut=random"])
    assert not (tmp_path / "out").exists()
