"""One file read by several tasks."""

import io

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decocdr_ray.data import formats
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.partitioning import partition_events
from decocdr_ray.data.partitions import Partitions
from decocdr_ray.data.schema import shard_of
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.storage import Location

from .reading import refused

SHARD = shard_of(pl.Series(["u"])).item()


def as_parquet(table):
    table.write_parquet(buffer := io.BytesIO(), row_group_size=2)
    return buffer.getvalue()


WRITERS = {
    ".csv": pl.DataFrame.write_csv,
    ".jsonl": pl.DataFrame.write_ndjson,
    ".parquet": as_parquet,
}


@pytest.fixture(scope="module")
def in_parts(tmp_path_factory):
    """The items of user `u` by position, and the number of tasks in each pass."""

    def read(paths, part_bytes):
        logs = Logs(
            [paths] if isinstance(paths, str) else paths,
            [],
            [],
            "shop",
            DataSettings(row_order=True),
        )
        scratch, passes = Location.of(tmp_path_factory.mktemp("parts")), []

        def backwards(tasks):
            passes.append(len(tasks))
            return [task() for task in reversed(tasks)][::-1]

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(formats, "PART_BYTES", part_bytes)
            counts = partition_events(logs.open().events, logs, Partitions(scratch), backwards)
        events = Partitions(scratch, frozenset(counts.batches)).events(SHARD)
        assert counts.events == {"shop": events["position"].n_unique()}
        return events.sort("position")["item_id"].to_list(), passes

    return read


def table(items, **columns):
    return pl.DataFrame({"user_id": "u", "domain": "shop", "item_id": items, **columns})


@pytest.mark.parametrize("ending", WRITERS)
@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    pieces=st.lists(
        st.lists(st.sampled_from(["é", '"', "\n", "\r\n", "\nu,shop,fake\n"]), max_size=3),
        min_size=3,
        max_size=8,
    ),
    part_bytes=st.integers(10, 120),
)
def test_any_cut_gives_every_row_once_and_in_order(
    in_parts, write_file, ending, pieces, part_bytes
):
    items = [f"{9 - number}{''.join(each)}" for number, each in enumerate(pieces)]
    assert in_parts(write_file(WRITERS[ending](table(items)), ending), part_bytes)[0] == items


@pytest.mark.parametrize("ending", WRITERS)
def test_a_large_file_gets_several_tasks_and_its_first_fault_is_placed(
    in_parts, write_file, ending
):
    items = [f"item{number}" for number in range(30)]
    _, (tasks,) = in_parts(write_file(WRITERS[ending](table(items)), ending), 150)
    assert tasks >= 3
    faulty = table(items, label=["1"] * 20 + ["x"] * 10)
    path = write_file(WRITERS[ending](faulty), ending)
    place = {".csv": "line 22", ".jsonl": "line 21", ".parquet": "row 21"}[ending]
    with refused(path, f"{place}: column label"):
        in_parts(path, 150)


def test_only_the_rest_of_a_file_is_read_again_after_a_cut_inside_quotes(in_parts, write_file):
    items = [*map(str, range(20)), "x" + "\nu,shop,fake" * 20, "last"]
    read, (_, again) = in_parts(write_file(table(items).write_csv()), 60)
    assert (read, again) == (items, 1)


def test_small_files_share_a_task_and_keep_their_order_and_their_names(in_parts, write_file):
    def small(item):
        return write_file(table([item]).write_csv())

    long = [f"item{number}" for number in range(100)]
    paths = [small("z"), small("y"), write_file(table(long).write_csv()), small("x"), small("w")]
    assert in_parts(paths, 1000) == (["z", "y", *long, "x", "w"], [4])
    with refused(faulty := write_file(table(["v"], label="x").write_csv()), "line 2: column label"):
        in_parts([paths[0], faulty], 1000)
