"""Folders, patterns, URIs, tables in memory, and settings for some of the files."""

import pandas as pd
import polars as pl
import pytest
from pyarrow import fs

from decocdr_ray import DecocdrError, Settings, fit, inspect
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.data.sources import Source
from decocdr_ray.data.tables import as_sources
from decocdr_ray.storage import Location

from .reading import read, refused


def log(item, domain="shop"):
    return f"user_id,item_id,domain\nu,{item},{domain}\n"


@pytest.mark.parametrize(
    ("given", "items"),
    [
        ("logs", "cdab"),
        ("logs/*.csv", "a"),
        ("logs/**/*.csv", "acd"),
        ("logs/**", "cdab"),
        ("logs/**/*", "cdab"),
        ("logs/202?/*", "cd"),
        ("logs/2024/[x]=1.csv", "c"),
        ("file://{here}/logs/*.gz", "b"),
        ("shop=file://{here}/logs/2024", "cd"),
    ],
)
def test_folders_patterns_and_uris(write_tree, tmp_path, given, items):
    write_tree(
        {
            "logs/a.csv": log("a"),
            "logs/b.csv.gz": log("b"),
            "logs/2024/[x]=1.csv": log("c"),
            "logs/2024/deeper/d.csv": log("d"),
            "logs/_temporary/e.csv": log("e"),
            "logs/README.md": "",
        }
    )
    assert "".join(read(given.format(here=tmp_path))["item_id"]) == items


def test_a_skipped_file_is_named_and_a_file_found_twice_is_refused(
    write_tree, shard_logs, tmp_path
):
    write_tree({"logs/a.csv": log("a"), "logs/b.xlsx": ""})
    (warning,) = shard_logs(Logs(["logs"], [], [], "shop")).summary.warnings
    assert "b.xlsx was skipped" in warning
    with refused("logs/a.csv", "given twice"):
        Logs(["logs", "logs/a.csv"], [], [], "shop").check()
    with refused("''", "a path is empty"):
        Logs([""], [], [], "shop").check()
    with refused("logs/*.tsv", "no such file"):
        Logs(["logs/*.tsv"], [], [], "shop").check()


def test_files_need_not_be_on_a_local_disk(monkeypatch):
    memory = fs._MockFileSystem()
    (Location(memory, "bucket/logs") / "a.csv").write_bytes(log("a").encode())
    (Location(memory, "bucket/logs") / "b.parquet").write_table(pl.read_csv(log("b").encode()))
    monkeypatch.setattr(Location, "of", lambda uri: Location(memory, uri.removeprefix("mock://")))
    assert read("mock://bucket/*/?.*")["item_id"].to_list() == ["a", "b"]


def test_a_files_domain_comes_from_its_argument_its_folder_or_the_settings(write_tree):
    rows = "user_id,item_id\nu,i\n,\n"
    write_tree({"a.csv": rows, "out/domain=a%2Fb/part.csv": rows, "mixed.csv": log("i", "news")})
    assert read("../x=a.csv")["domain"].to_list() == ["../x"]
    assert read("out")["domain"].to_list() == ["a/b"]
    assert read("a.csv", files={"a.*": {"domain": "a'b"}})["domain"].to_list() == ["a'b"]
    with refused("a.csv", "missing column domain .*DOMAIN=PATH"):
        read("a.csv")
    with refused("mixed.csv", "line 2: column domain has 'news'; expected 'shop'"):
        read("shop=mixed.csv")


def test_settings_for_some_files_override_the_general_ones_also_once_saved(write_tree):
    write_tree({f"logs/{name}.csv": f"who,item_id,domain,rating\nu,i,{name},2\n" for name in "abc"})
    files = {"a.csv": {"min_rating": None}, "logs/b*": {"columns": {"item_id": "rating"}}}
    saved = Settings(data={"min_rating": 4, "columns": {"user_id": "who"}, "files": files})
    events = read("logs", **saved.model_dump()["data"])
    assert events.select("item_id", "positive").rows() == [("i", True), ("2", True), ("i", False)]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"columns": {"timestamp": "wen"}}, "data.columns names 'wen'"),
        ({"files": {"*.tsv": {"domain": "x"}}}, "matches no input file"),
        ({"domains": ["news"]}, "leaves out the target"),
        ({"min_rating": 4}, "no event file has a rating"),
        ({"conversion_words": ["bought"]}, "missing column review"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(write_file, settings, cause):
    with pytest.raises(DecocdrError, match=cause):
        Logs([write_file(log("a"))], [], [], "shop", DataSettings(**settings)).check()


TABLE = pl.DataFrame({"user_id": ["007", "7"], "item_id": [1, 2], "timestamp": [10, 20]})


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.lazy(),
        TABLE.to_arrow(),
        TABLE.to_arrow().to_reader(),
        TABLE.to_pandas().set_index("item_id"),
        pd.DataFrame(
            {
                "user_id": ["007", 7],
                "item_id": [1.0, 2.0],
                "timestamp": pd.to_datetime([10, 20], unit="s"),
            }
        ),
    ],
    ids=["polars", "lazy", "arrow", "arrow stream", "pandas index", "pandas mixed"],
)
def test_tables_in_memory(table, tmp_path, shard_logs):
    sources = as_sources({"shop": table}, "events", Location.of(tmp_path))
    events = shard_logs(Logs(sources, [], [], "shop")).events("cloud")
    assert events.select("user_id", "item_id", "time").rows() == [("007", "1", 10), ("7", "2", 20)]


def test_the_api_mixes_tables_and_paths_and_names_a_faulty_table(write_file, tmp_path):
    events = [{"../news": [TABLE, TABLE]}, write_file(log("a")), Source(write_file(log("b")))]
    assert inspect(events).data.events == {"../news": 4, "shop": 2}
    with refused("events['shop']", "row 2: column label has 'no'"):
        faulty = TABLE.with_columns(label=pl.Series(["1", "no"]))
        fit({"shop": faulty}, target="shop", out=tmp_path / "run")
    with refused("items[0]", "expected a path"):
        fit(events, items=7, target="shop", out=tmp_path / "run")
    assert not list(tmp_path.iterdir())
