import json
import runpy
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from decocdr_ray.alignment.files import read_vectors
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.api.aligning import align
from decocdr_ray.cli.main import main
from decocdr_ray.storage import Location

ALIGN = "align --events events.csv --anchor shop --follower news --epochs 1"


@pytest.fixture
def decocdr(planted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    planted.write(tmp_path)

    def run(line):
        main(line.split())
        return capsys.readouterr().out

    return run


def vectors(path):
    return read_vectors(Location.of(path))


def test_the_separate_steps_give_what_align_gives(decocdr):
    decocdr(f"{ALIGN} --follower places --seed 3 --out all")
    decocdr("timeline --events events.csv --domain shop --out shop.csv")
    decocdr("timeline --events events.csv --domain news --out news.parquet")
    decocdr("mine --anchor shop.csv --follower news.parquet --out pairs.csv")
    common = "--events events.csv --pairs pairs.csv --epochs 1 --seed 3"
    decocdr(f"anchor {common} --domain shop --out shared.parquet")
    decocdr(f"follow {common} --domain news --anchor-vectors shared.parquet --out own.parquet")

    assert pl.read_csv("shop.csv").columns == ["item_id", "timestamp"]
    pairs, together = pl.read_csv("pairs.csv"), vectors("all/vectors.parquet")
    assert pairs.height > 20
    assert pairs.equals(pl.read_csv("all/pairs.csv").filter(follower_domain="news")[:, :-1])
    assert set(vectors("shared.parquet")["shop"].item_ids) == set(pairs["anchor_item_id"])
    assert list(together) == ["shop", "news", "places"]
    assert np.array_equal(vectors("own.parquet")["news"].values, together["news"].values)
    summary = json.loads(Path("all/alignment.json").read_text())
    assert (summary["format"], summary["pairs"]["news"]) == (1, pairs.height)


def test_the_job_mines_on_the_cluster(decocdr, ray_cluster, monkeypatch):
    from decocdr_ray.distributed import mining

    decocdr(f"{ALIGN} --out here")
    sweeps, sweep = [], mining.sweep_on_ray
    monkeypatch.setattr(mining, "sweep_on_ray", lambda *a: sweeps.append(1) or sweep(*a, 20_000))
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setattr(sys, "argv", f"{ALIGN} --out there".split())
    runpy.run_path(Path(__file__).parents[2] / "jobs" / "align.py")
    assert sweeps == [1]
    assert Path("there/pairs.csv").read_text() == Path("here/pairs.csv").read_text()


def test_ids_come_back_as_they_were_given(decocdr):
    anchor, follower = '=1+1,"a"\n', "007"
    times = np.arange(30) * 40_007 + 10**9
    for name, item in (("x", anchor), ("y", follower)):
        pl.select(item_id=pl.lit(item), timestamp=times).write_csv(f"{name}.csv")
    assert "spreadsheet as text" in decocdr("mine --anchor x.csv --follower y.csv --out pairs.csv")
    assert pl.read_csv("pairs.csv", infer_schema=False).row(0)[:2] == (anchor, follower)


def test_tables_in_memory_and_one_visitor(tmp_path):
    diary = pl.select(user_id=pl.lit("u"), item_id=pl.lit("i"), timestamp=np.arange(30) * 40_007)
    options = {"anchor": "shop", "follower": "news", "out": tmp_path, "overwrite": True}
    events = {"shop": diary, "news": diary}
    assert align(events, settings=AlignSettings(min_visitors=1), **options).pairs.height == 1
    safe = align(events, **options)
    assert "no item of the anchor has 5 visitors" in safe.no_pair_because["news"]
    assert list(vectors(tmp_path / "vectors.parquet")) == ["shop"]


def test_finding_no_pair_is_said(decocdr, planted):
    later = pl.col("timestamp") + 10**8 * (pl.col("domain") == "news")
    planted.events.with_columns(later).write_csv("events.csv")
    assert "no pair for 'news', so it has no vectors: the two timelines cover different" in decocdr(
        f"{ALIGN} --out out"
    )
    assert pl.read_csv("out/pairs.csv").is_empty()
    with pytest.raises(SystemExit, match="there is no pair to tie news"):
        decocdr(
            "follow --events events.csv --domain news --pairs out/pairs.csv "
            "--anchor-vectors out/vectors.parquet --out news.parquet"
        )


def test_a_config_sets_what_no_option_does(decocdr):
    Path("settings.yaml").write_text("alignment: {min_visitors: 9999}")
    line = "timeline --events events.csv --domain shop --config settings.yaml --out t.csv"
    with pytest.raises(SystemExit, match="no item has 9999 visitors"):
        decocdr(line)
    assert "The timeline of 'shop' has" in decocdr(f"{line} --min-visitors 5")


FOLLOW = "follow --events events.csv --domain news --pairs planted.csv --out v.parquet"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{ALIGN} --follower sport --out o", "no event has the domain 'sport'; found"),
        (f"{ALIGN} --follower shop --out o", "each domain once"),
        (f"{ALIGN} --min-visitors 0 --out o", "--min-visitors: Input should be greater"),
        (f"{ALIGN} --lift nan --out o", "--lift: Input should be a finite number"),
        (f"{ALIGN} --seed -1 --out o", "the seed must be from 0"),
        (f"{ALIGN} --out truth.csv", "is a file; name a folder"),
        ("align --events days.csv --anchor shop --follower news --out o", "whole days only"),
        ("align --events none.csv --anchor shop --follower news --out o", "has no timestamps"),
        ("timeline --events events.csv --domain shop --out truth.csv", "exists; choose another"),
        ("timeline --events events.csv --domain shop --out events.csv --overwrite", "is an input"),
        ("timeline --events events.csv --domain shop --out t.xlsx", "must end in .csv or"),
        (
            "timeline --events events.csv --domain shop --min-visitors 9999 --out t.csv",
            "nothing to",
        ),
        ("mine --anchor events.csv --follower events.csv --out p.csv", "has user ids"),
        ("mine --anchor gap.csv --follower gap.csv --out p.csv", "line 3: needs both"),
        (f"{FOLLOW} --anchor-vectors truth.csv", "truth.csv: .*[Pp]arquet"),
        (f"{FOLLOW} --anchor-vectors other.parquet", "not a file of item vectors"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(decocdr, planted, tmp_path, line, message):
    few = planted.events.head(200)
    few.with_columns(pl.from_epoch("timestamp").dt.date()).write_csv("days.csv")
    few.drop("timestamp").write_csv("none.csv")
    few.write_parquet("other.parquet")
    Path("gap.csv").write_text("item_id,timestamp\na,1700000001\nb,\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit, match=message):
        decocdr(line)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
