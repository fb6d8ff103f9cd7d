"""One recall in process beside an exact Faiss search, on one core. Prints Markdown.

    python benchmarks/recall.py RUN

A recall is retrieval, subnetworks A and B and the slate, for a user with their simulated reports.
The peer only searches the same vectors, for a ready query. The two take turns.
"""

import argparse
import time
from dataclasses import replace

import faiss
import numpy as np

from decocdr_ray.cloud.audience import Audience
from decocdr_ray.cloud.log import read_events
from decocdr_ray.cloud.provider import open_recaller, read_users
from decocdr_ray.cloud.recall import Recaller
from decocdr_ray.cloud.retrieval import user_queries
from decocdr_ray.cloud.users import read_simulated_reports
from decocdr_ray.distributed.resources import use_one_thread
from decocdr_ray.layout import RunFolder
from decocdr_ray.storage import Location

USERS, K, BATCH = 320, 100, 32
SHARD = 5  # the index was tuned on the first users of all shards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    use_one_thread()
    cloud = RunFolder(Location.of(parser.parse_args().run)).cloud
    recaller = open_recaller(cloud)
    model, index = recaller.model, recaller.model.retriever.index
    users = read_users(cloud, model, [SHARD], read_simulated_reports(cloud, [SHARD]))
    ids = read_events(cloud, [SHARD])["user_id"].unique().sort().tail(USERS).to_list()
    known = users.known(ids)
    audience = Audience(model.pool, model.first_step.users, known.histories, known.profiles, None)
    queries = user_queries(audience.vectors.detach().numpy())
    exact = faiss.IndexFlatIP(index.d)
    exact.add(index.reconstruct_n(0, index.ntotal))

    def timed(call, *arguments) -> float:
        started = time.perf_counter()
        call(*arguments)
        return 1000 * (time.perf_counter() - started)

    # In blocks, so that neither always finds its data pushed out of the caches by the other.
    ours, theirs, batched = [], [], []
    for start in range(0, len(ids), BATCH):
        block = slice(start, start + BATCH)
        theirs += [timed(exact.search, query[None], K) for query in queries[block]]
        ours += [timed(recaller.recall, users, [user_id], K) for user_id in ids[block]]
        batched.append(timed(recaller.recall, users, ids[block], K) / len(ids[block]))

    def shared(found: np.ndarray, wanted: np.ndarray) -> float:
        return np.mean([len({*a} & {*b}) / len(b) for a, b in zip(found, wanted, strict=True)])

    unhurried = Recaller(replace(model, retriever=replace(model.retriever, index=exact)), "exact")
    slates = [each.recall(users, ids, K).item_ids for each in (recaller, unhurried)]
    searches = [each.search(queries, K)[1] for each in (index, exact)]
    one, peer = np.median(ours), np.median(theirs)
    print(f"| what | {len(model.pool):,} items |\n|---|---|")
    print(f"| exact search, median | {peer:.2f} ms |")
    print(f"| one recall, median | {one:.2f} ms, {one / peer:.2f} of that |")
    print(f"| one recall in a batch of {BATCH} | {np.median(batched):.2f} ms |")
    print(f"| the index finds, of the exact top {K} | {shared(*searches):.1%} |")
    print(f"| the slate holds, of the slate from an exact search | {shared(*slates):.1%} |")


if __name__ == "__main__":
    main()
