"""The files that the pages take their reader to have. All are synthetic."""

import gzip
import shutil

import polars as pl

from decocdr_ray.alignment.planted import planted_logs

from .pages import ROOT


def write_usual(folder, logs):
    for name in ("events", "items", "users"):
        shutil.copy(getattr(logs, name), folder / f"{name}.csv")
    for name in ("configs", "examples"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "logs/news").mkdir(parents=True)
    pl.read_csv(logs.events).filter(domain="news").write_csv(folder / "logs/news/part.csv")


def planted_events():
    """Alignment needs items that are used within minutes of each other."""
    return planted_logs(users=600, items=100, pairs=60, seed=1).events


def write_untidy(folder):
    files = {
        "shop.csv": "Orders\nCustomer;Item ID;Timestamp;Note\n"
        "ann;i1;31.01.2024 18:30;x\nbo;i2;02.02.2024 09:00;\n;i3;;\n",
        "news.jsonl": '{"item_id": "n", "user_id": "ann"}',
        "items.csv": "item_id;domain;price\ni1;shop;12,5\ni2;shop;3\n",
        "data.yaml": "data: {columns: {user_id: customer}}",
    }
    for name, content in files.items():
        (folder / name).write_text(content)


def write_published(folder, logs):
    """In the layouts of Amazon 2018 and Tenrec, which have four domains each."""
    events, items = pl.read_csv(logs.events), pl.read_csv(logs.items)
    domains = zip(
        ["shop", "news", "places", "news"],
        ["Movies_and_TV", "Books", "Digital_Music", "Clothing_Shoes_and_Jewelry"],
        ["QK-article", "QK-video", "QB-article", "QB-video"],
        strict=True,
    )
    for name in ("amazon", "Tenrec"):
        (folder / name).mkdir()
    for domain, amazon, tenrec in domains:
        used, described = events.filter(domain=domain), items.filter(domain=domain)
        for name, rows in {
            f"{amazon}_5": used.select(
                reviewerID="user_id", asin="item_id", overall=5.0, unixReviewTime="timestamp"
            ),
            f"meta_{amazon}": described.select("title", asin="item_id"),
        }.items():
            content = gzip.compress(rows.write_ndjson().encode())
            (folder / "amazon" / f"{name}.json.gz").write_bytes(content)
        rows = used.join(described, on="item_id").select(
            "user_id", "item_id", click=1, gender=1, age=2, category_first="category"
        )
        rows.write_csv(folder / "Tenrec" / f"{tenrec}.csv")
