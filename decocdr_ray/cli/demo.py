"""The whole product on generated logs."""

import json
from http.client import HTTPConnection
from pathlib import Path
from shlex import quote

import polars as pl

from decocdr_ray.api.fitting import fit
from decocdr_ray.api.run import STAGES, Run
from decocdr_ray.cli.display import describe_run, progress_bars
from decocdr_ray.data.synthetic import write_synthetic_logs
from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.metrics import per_user_metrics
from decocdr_ray.layout import RunFolder
from decocdr_ray.storage import Location

_USERS, _ITEMS = 2000, 3000


def run_demo(out: str) -> None:
    print(f"Generating SYNTHETIC logs in {out}/logs: {_USERS:,} users, three domains.", flush=True)
    logs = write_synthetic_logs(Path(out) / "logs", users=_USERS, items=_ITEMS)
    with progress_bars() as stages:
        run = fit(
            logs.events,
            items=logs.items,
            profiles=logs.profiles,
            target=logs.target,
            out=Path(out) / "run",
            seed=0,
            overwrite=True,
            stages=stages,
        )
    print(describe_run(run))

    truth = pl.read_csv(logs.truth, infer_schema=False)
    users = truth["user_id"].unique().sort()
    seen = pl.read_csv(logs.events, infer_schema=False).filter(domain=logs.target)
    seen = seen.group_by("user_id").agg(pl.col("item_id").n_unique())
    unseen = users.to_frame().join(seen, on="user_id", how="left")
    unseen = unseen.select("user_id", items=_ITEMS - pl.col("item_id").fill_null(0))
    print("\nOn held-out SYNTHETIC events, which say nothing about accuracy on real logs:")
    print(f"{'stage':<8}{'Recall@10':>10}{'NDCG@10':>10}{'GAUC':>8}")
    for stage in STAGES:
        lists = run.recommend(users, stage=stage, top=100)
        recall, ndcg, auc = per_user_metrics(lists, truth, unseen).drop("user_id").mean().row(0)
        print(f"{stage:<8}{recall:>10.4f}{ndcg:>10.4f}{auc:>8.4f}")
    print("GAUC counts the items outside a user's 100 as tied below them.\n", flush=True)

    try:
        _call_endpoint(run, users[0])
    finally:  # it holds no feedback, and would keep the next demo from replacing this run
        RunFolder(Location.of(run.path)).cloud.state.delete()
    print(
        "\nTo go on with this run and its logs:\n"
        f"  decocdr serve {quote(run.path)}\n"
        f"  decocdr evaluate --events {quote(str(logs.events))} --items {quote(str(logs.items))} "
        f"--target {logs.target} --out {quote(f'{out}/report')}"
    )


def _call_endpoint(run: Run, user_id: str) -> None:
    with run.serve(port=0) as url:
        body = json.dumps({"user_id": user_id, "k": 3})
        print(f"POST {url}/v1/recall {body}")
        connection = HTTPConnection(url.removeprefix("http://"), timeout=30)
        connection.request(
            "POST", "/v1/recall", body, {"Authorization": f"Bearer {run.token(user_id)}"}
        )
        response = connection.getresponse()
        reply = json.load(response)
    if response.status != 200:
        raise DecocdrError(f"the endpoint answered {response.status}: {reply}")
    items = ", ".join(f"{item['item_id']} ({item['score']:.2f})" for item in reply["items"])
    print(f"{response.status} {response.reason}, model {reply['model_version']}: {items}")
