import gzip
import json
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

from decocdr_ray.cloud.model import DEVICE_FILE
from decocdr_ray.cloud.versions import FIRST_VERSION, VersionFiles
from decocdr_ray.data import limits
from decocdr_ray.device.cohort import DeviceLogs
from decocdr_ray.errors import DecocdrError
from decocdr_ray.models.metacdr.inputs import MAX_LOCAL_EVENTS
from decocdr_ray.models.shared import SharedModel

from .reading import read, read_items, refused

HEADER = "user_id,item_id,domain"
RECORD = '{"item_id": "a", "domain": "shop"}\n'

MEASURED = """
import sys
from decocdr_ray import DecocdrError
from decocdr_ray.data.users import read_user_ids
for path in sys.argv[1:]:
    try:
        read_user_ids(path)
    except DecocdrError as error:
        print(error)
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_an_endless_line_is_refused_in_little_memory(write_file):
    two_gigabytes = gzip.compress(b"x" * 2**24) * 128
    starts = [("", ".csv"), ("user_id\nu\n", ".csv"), ('{"user_id": 1}\n\n\n', ".jsonl")]
    paths = [
        write_file(gzip.compress(start.encode()) + two_gigabytes, f"{ending}.gz")
        for start, ending in starts
    ]
    output = subprocess.check_output(
        [sys.executable, "-c", MEASURED, *paths], text=True, timeout=60
    )
    *errors, peak_kilobytes = output.splitlines()
    assert errors == [
        f"{path}: line {line}: is longer than the limit of 4 MiB"
        for path, line in zip(paths, (1, 3, 4), strict=True)
    ]
    assert int(peak_kilobytes) < 600_000


@pytest.mark.parametrize("depth", [limits.NESTING + 1, 100_000])
def test_deep_nesting_is_refused(write_file, depth):
    def nested(depth):
        return RECORD.replace("}", f', "tags": {"[" * depth}"x"{"]" * depth}}}')

    assert read_items(write_file(nested(limits.NESTING), ".jsonl")).rows["tags"].item() == "x"
    with refused(path := write_file(RECORD + nested(depth), ".jsonl"), "line 2: is nested deeper"):
        read_items(path)


def test_records_that_keep_bringing_new_keys_are_refused(write_file):
    keys = "".join(json.dumps({f"key{number}": 1}) + "\n" for number in range(20_000))
    with refused(path := write_file(RECORD * 1000 + keys, ".jsonl"), "more columns than the limit"):
        read_items(path)


def test_long_ids_and_countless_domains_are_refused(write_file):
    longest = "é" * limits.ID_CHARACTERS
    path = write_file(f"{HEADER}\n{longest},i,shop\n{longest}x,i,shop\n")
    with refused(path, "line 3: column user_id .*at most 512 characters"):
        read(path)
    path = write_file(f"{HEADER}\n" + "".join(f"u,i,{number}\n" for number in range(2000)))
    with refused(path, "line 1002: there are more domains than the limit"):
        read(path)


def test_too_many_events_of_one_user_are_refused(shard, monkeypatch):
    monkeypatch.setattr(limits, "USER_EVENTS", 3)
    assert shard(f"{HEADER}\n" + "a,i,shop\n" * 3 + "123456789x,i,shop\n" * 3).summary.users == 2
    with pytest.raises(DecocdrError, match="user 'guest' has 4 events, and the limit is 3"):
        shard(f"{HEADER}\n" + "guest,i,shop\n" * 4)


def test_a_user_with_a_million_events_stalls_neither_a_shard_nor_a_cohort(shard, fitted_run):
    number = pl.int_range(1_000_000)
    events = pl.select(user_id=pl.lit("bot"), item_id=number % 5000, position=number)
    events = events.with_columns(
        domain=pl.when(number % 2 == 0).then(pl.lit("shop")).otherwise(pl.lit("news"))
    )
    items = events.select("item_id", "domain", title=pl.lit("red hat")).unique()
    space = SharedModel.from_bytes(VersionFiles(fitted_run.cloud, FIRST_VERSION)[DEVICE_FILE]).space

    started = time.process_time()
    sharded = shard(events, items=[items])
    devices = DeviceLogs(
        pl.Series(["bot"]),
        sharded.events("devices"),
        sharded.run.devices.items.read_table(),
        "shop",
        space,
    )
    cohort = devices.cohort(np.array([0]))
    assert time.process_time() - started < 20
    assert sharded.events("cloud")["position"].max() == 499_999
    assert cohort.seen["local_counts"].shape == (1, MAX_LOCAL_EVENTS)
