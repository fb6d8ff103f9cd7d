import re

import msgspec
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decocdr_ray.data import attributes, formats, limits, partitioning
from decocdr_ray.data.counts import count_users
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.schema import shard_of
from decocdr_ray.data.shards import write_shards, write_shards_in_process
from decocdr_ray.data.synthetic import write_synthetic_logs
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import SHARDS, RunFolder
from decocdr_ray.storage import Location

HEADER = "user_id,item_id,domain"
EVENTS = f"""{HEADER},position,label,ts
ann,b,shop,30,1,x
ann,a,news,20,,x
ann,c,shop,30,0,x
ann,a,shop,4,,x
bo,n,news,,,x
,a,shop,1,1,x
bo,,shop,1,1,x
"""


def test_the_cloud_gets_target_rows_and_devices_get_all(shard):
    sharded = shard(EVENTS)
    assert sharded.events("cloud").rows() == [
        ("ann", "a", None, 0, True),
        ("ann", "b", None, 1, True),
        ("ann", "c", None, 1, False),
    ]
    assert sharded.events("devices").rows() == [
        ("ann", "a", None, 0, True, "shop"),
        ("ann", "a", None, 1, True, "news"),
        ("ann", "b", None, 2, True, "shop"),
        ("ann", "c", None, 2, False, "shop"),
        ("bo", "n", None, None, True, "news"),
    ]
    undated = {"first_time": None, "last_time": None, "described_items": 0}
    assert msgspec.to_builtins(sharded.summary) == {
        "events": {"news": 2, "shop": 3},
        "users": 2,
        "target_users": 1,
        "target_items": 3,
        "dropped": {"events without item_id": 1, "events without user_id": 1},
        "undescribed_items": 3,
        "ignored_columns": ["ts"],
        "domains": {
            "news": undated | {"users": 2, "shared_users": 1, "negatives": 0, "undated": 2},
            "shop": undated | {"users": 1, "shared_users": 1, "negatives": 1, "undated": 3},
        },
        "warnings": [],
    }


def test_every_shard_exists_with_one_schema_and_only_its_users(shard):
    sharded = shard(EVENTS)
    schema = {
        "user_id": pl.String,
        "item_id": pl.String,
        "time": pl.Float64,
        "position": pl.Int32,
        "positive": pl.Boolean,
    }
    for number in range(SHARDS):
        private = sharded.run.devices.events(number).read_table()
        assert sharded.run.cloud.events(number).read_table().schema == schema
        assert private.schema == schema | {"domain": pl.String}
        assert set(shard_of(private["user_id"])) <= {number}
    assert sharded.run.cloud.profiles.read_table().shape == (0, 1)
    assert sorted(path.name for path in sharded.folder.iterdir()) == ["cloud", "devices"]


def test_the_catalogue_holds_nothing_of_local_items(shard):
    items = "item_id,domain,Title,author,price\nz,shop,Zip,,007\na,news,News,Kim,\na,shop,Axe,,\n"
    sharded = shard(EVENTS, items=[items])
    run = sharded.run
    assert (sharded.summary.target_items, sharded.summary.undescribed_items) == (4, 2)
    assert run.cloud.items.read_table().to_dict(as_series=False) == {
        "item_id": ["a", "b", "c", "z"],
        "price": [None, None, None, "007"],
        "title": ["Axe", None, None, "Zip"],
    }
    assert run.devices.items.read_table().rows() == [
        ("news", "a", "Kim", None, "News"),
        ("shop", "a", None, None, "Axe"),
        ("shop", "z", None, "007", "Zip"),
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_repeated_items_merge_the_same_way_in_any_order(shard, step):
    titles = "item_id,domain,title\na,shop,Saw\na,shop,Axe\nb,shop,Box\nb,shop,Box\n"
    typed = pl.DataFrame({"item_id": ["a"], "domain": ["shop"], "n": [2], "tags": [["x", "y"]]})
    sharded = shard(f"{HEADER}\nu,a,shop\n", items=[titles, typed][::step])
    assert sharded.run.cloud.items.read_table().rows() == [
        ("a", "2", "x y", "Axe"),
        ("b", None, None, "Box"),
    ]
    assert sharded.summary.dropped == {
        "conflicting values of repeated items": 1,
        "repeated items": 3,
    }


def test_profiles_are_sorted_text(shard):
    run = shard(EVENTS, profiles=["Age,user_id\n030,bo\n,ann\n", "user_id\nbo\n"]).run
    assert run.cloud.profiles.read_table().to_dict(as_series=False) == {
        "user_id": ["ann", "bo"],
        "age": [None, "030"],
    }


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (f"{HEADER}\nu,i,Shop\nu,i,news\n", "unknown target 'shop'.*'Shop', 'news'"),
        (f"{HEADER},label\nu,i,shop,0\nu,i,news,1\n", "'shop' has no positive event"),
        (f"{HEADER}\n", "hold no events"),
        (f"{HEADER}\nu,i,\n", "dropped 1 events without domain"),
    ],
)
def test_a_useless_target_is_refused_and_leaves_nothing(write_file, tmp_path, events, message):
    logs = Logs((write_file(events),), (), (), "shop")
    with pytest.raises(DecocdrError, match=message):
        write_shards_in_process(logs, RunFolder(Location.of(tmp_path)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("spelling", ["SHOP", "shop.", "\uff53hop", "\ufeffshop"])
def test_another_spelling_of_the_target_is_not_a_local_domain(shard, spelling):
    with pytest.raises(DecocdrError, match=re.escape(f"event files have domain {spelling!r}")):
        shard(f"{HEADER}\nu,i,shop\nu,j,{spelling}\n")
    with pytest.raises(DecocdrError, match=re.escape(f"item files have domain {spelling!r}")):
        shard(EVENTS, items=[f"item_id,domain\na,{spelling}\n"])


def rows_of(*domains):
    return st.tuples(
        st.sampled_from(["7", "007", "NA"]),
        st.sampled_from("abc"),
        st.sampled_from(domains),
        st.sampled_from(["", "5", "1700000000123", "2024-01-31", "31/01/2024", "1/31/2024"]),
        st.sampled_from(["", "1", '"2,5"', "9"]),
        st.sampled_from(["", "0", "1"]),
    ).map(",".join)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    target=st.lists(rows_of("shop"), min_size=5),
    local=st.lists(rows_of("news", "../x"), min_size=5),
    random=st.randoms(),
    repeats=st.sampled_from(["keep", "distinct", "first", "last"]),
)
def test_the_clouds_bytes_depend_on_target_rows_alone(shard, target, local, random, repeats):
    def log(rows):
        return "\n".join([f"{HEADER},timestamp,position,label", *rows, ""])

    target = [*target, "7,a,shop,,,"]
    mixed = random.sample(target + local, len(target + local))
    cut = random.randrange(len(mixed))
    items = "item_id,domain,title\na,shop,Axe\n"
    local_items = "item_id,domain,author,title\na,news,Kim,Abc\nd,news,Lee,\n"
    alone = shard(log(target), items=[items], repeats=repeats)
    together = shard(
        log(mixed[:cut]), log(mixed[cut:]), items=[local_items, items], repeats=repeats
    )
    assert len(alone.file_bytes("cloud")) == SHARDS + 2
    assert together.file_bytes("cloud") == alone.file_bytes("cloud")


def test_batch_size_row_order_and_retries_change_no_byte(tmp_path, monkeypatch):
    def sharded(name, events, run_tasks):
        logs = Logs((str(events),), (str(made.items),), (str(made.profiles),), made.target)
        summary = write_shards(logs, RunFolder(Location.of(tmp_path / name)), run_tasks)
        return summary, [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))]

    made = write_synthetic_logs(tmp_path, users=200, items=300)
    expected = sharded("plain", made.events, lambda tasks: [task() for task in tasks])
    assert sum(expected[0].events.values()) == pl.read_csv(made.events).height

    pl.read_csv(made.events).reverse().write_csv(tmp_path / "reversed.csv")
    monkeypatch.setattr(formats, "PART_BYTES", 60_000)
    monkeypatch.setattr(limits, "LINE_BYTES", 20_000)
    monkeypatch.setattr(partitioning, "BATCH_ROWS", 700)

    def twice_and_backwards(tasks):
        return [task() for task in [*tasks, *reversed(tasks)]][len(tasks) :]

    assert sharded("other", tmp_path / "reversed.csv", twice_and_backwards) == expected


@pytest.mark.parametrize(
    ("repeats", "times"),
    [("keep", [1, 1, 2, 3]), ("distinct", [1, 2, 3]), ("first", [1, 3]), ("last", [2, 3])],
)
def test_repeats(shard, repeats, times):
    log = f"{HEADER},timestamp,label\nu,a,shop,2,1\nu,a,shop,1,1\nu,a,shop,1,1\nu,a,shop,3,0\n"
    sharded = shard(log, repeats=repeats)
    assert sharded.events("cloud")["time"].to_list() == times
    assert sharded.summary.events == {"shop": len(times)}
    assert sharded.summary.dropped.get("repeated events", 0) == 4 - len(times)


def test_swapped_columns_and_stray_item_domains_are_pointed_out(shard):
    log = f"{HEADER}\nann,a,shop\nn1,ann,news\nann,p,places\n"
    stray, swapped = shard(log, items=["item_id,domain\np,place\n"]).summary.warnings
    assert "domain 'place', which no event has" in stray
    assert "'news' shares no user with 'shop'; are user and item columns swapped" in swapped


def test_other_domains_are_left_out_and_counted(shard):
    sharded = shard(EVENTS, items=["item_id,domain\na,news\n"], domains=["shop", "nws"])
    assert sharded.summary.warnings == ["data.domains has domain 'nws', which no event has"]
    assert sharded.summary.events == {"shop": 3}
    assert sharded.summary.dropped["events outside data.domains"] == 2
    assert sharded.summary.dropped["items outside data.domains"] == 1


def test_folding_repeated_items_changes_neither_table_nor_counts(shard, monkeypatch):
    items = ["item_id,domain,title\n" + "a,shop,Saw\na,shop,Axe\nb,shop,\n" * 5] * 3
    whole = shard(EVENTS, items=items)
    monkeypatch.setattr(attributes, "_FOLDED_ROWS", 2)
    folded = shard(EVENTS, items=items)
    assert folded.file_bytes("devices") == whole.file_bytes("devices")
    assert folded.summary == whole.summary
    assert whole.summary.dropped["repeated items"] == 43


@pytest.mark.parametrize("target", ["shop", ""])
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from(["shop", "news", "x"]))))
def test_users_and_shared_users_are_those_of_plain_sets(target, pairs):
    events = pl.DataFrame(pairs, {"user_id": pl.String, "domain": pl.String}, orient="row")
    events = events.sort("user_id", maintain_order=True).with_columns(time=1.0, positive=True)
    users = {name: {user for user, domain in pairs if domain == name} for _, name in pairs}

    def others(name):
        wanted = [target] if target and name != target else users.keys() - {name}
        return {user for user, domain in pairs if domain in wanted}

    counts = count_users(events, target)
    assert counts.users == len(dict(pairs))
    assert {row["domain"]: (row["users"], row["shared_users"]) for row in counts.domains} == {
        name: (len(own), len(own & others(name))) for name, own in users.items()
    }
