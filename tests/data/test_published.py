"""Published formats, on made-up rows in their layouts."""

import json
from pathlib import Path

import pytest

from decocdr_ray.config import Settings
from decocdr_ray.data.logs import Logs
from decocdr_ray.data.settings import DataSettings

from .reading import read, read_items, refused

CONFIGS = Path(__file__).parents[2] / "configs"


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def review(item="0001", text="Fine."):
    return {
        "reviewerID": "A1",
        "asin": item,
        "overall": 2.0,
        "reviewText": text,
        "style": {"Format:": " DVD"},
        "unixReviewTime": 1400000000,
    }


REVIEW_2023 = {"user_id": "A1", "asin": "other", "parent_asin": "0001", "rating": 2.0}


@pytest.mark.parametrize(
    ("edition", "name", "content"),
    [
        (2014, "ratings_Books.csv", "A1,0001,2.0,1400000000\n"),
        (2014, "reviews_Books_5.json.gz", json_lines(review())),
        (2018, "Books.csv", "0001,A1,2.0,1400000000\n"),
        (2018, "Books_5.json.gz", json_lines(review())),
        (2023, "Books.csv.gz", "user_id,parent_asin,rating,timestamp\nA1,0001,2.0,1400000000000\n"),
        (2023, "Books.jsonl.gz", json_lines(REVIEW_2023 | {"timestamp": 1400000000000})),
    ],
    ids=lambda value: str(value)[:16],
)
def test_amazon_events(write_tree, edition, name, content):
    write_tree({name: content})
    events = read(name, format=f"amazon{edition}", min_rating=4)
    assert events.rows() == [("A1", "0001", 1400000000, None, False, "Books")]


@pytest.mark.parametrize(
    ("edition", "content", "unread"),
    [
        (
            2014,
            "{'asin': '0001', 'categories': [['Books', 'Art']], 'title': \"Tom &amp; Jo's\", "
            "'price': 1234.5, 'brand': 'Ink', 'salesRank': {'Books': 7}}\n{'asin': '0002'}\n",
            0,
        ),
        (
            2018,
            json_lines(
                {"asin": "0001", "category": ["Books", "Art"], "title": "Tom &amp; Jo&#39;s"}
                | {"price": "$1,234.5", "brand": "Ink", "rank": "7 in Books"},
                {"asin": "0002", "category": [], "title": "", "price": "$5 - $9", "rank": ["7"]},
            ),
            1,
        ),
        (
            2023,
            json_lines(
                {"parent_asin": "0001", "categories": ["Books", "Art"], "title": "Tom & Jo's"}
                | {"price": 1234.5, "store": "Ink", "average_rating": 4.5},
                {"parent_asin": "0002", "price": "—", "store": None},
            ),
            1,
        ),
    ],
    ids=["2014", "2018", "2023"],
)
def test_amazon_metadata(write_tree, edition, content, unread):
    write_tree({"meta_Books.json.gz": content})
    items, counted = read_items("meta_Books.json.gz", format=f"amazon{edition}")
    assert items.columns == ["domain", "item_id", "brand", "category", "price", "title"]
    assert items.rows() == [
        ("Books", "0001", "Ink", "Books Art", "1234.5", "Tom & Jo's"),
        ("Books", "0002", None, None, None, None),
    ]
    assert counted == ({"prices that are no number": unread} if unread else {})


def test_a_python_literal_is_never_run(write_tree):
    write_tree({"meta_Books.json": "{'asin': 'a'}\n{'asin': open('ran', 'w')}\n"})
    with refused("meta_Books.json", "line 2"):
        read_items("meta_Books.json", format="amazon2014")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("config", "positive"),
    [("amazon-movies", [True] * 3), ("amazon-movies-conversions", [True, False, False])],
)
def test_the_papers_amazon_set_up(write_tree, shard_logs, config, positive):
    domains = ["Movies_and_TV", "Books", "Digital_Music", "Clothing_Shoes_and_Jewelry"]
    first = review("a", "I BOUGHT it.")
    reviews = json_lines(first, first, review("b", "Disordered plot."), review("c", None))
    for domain in [*domains, "Software"]:
        metadata = json_lines({"asin": "a", "title": domain})
        write_tree({f"{domain}_5.json.gz": reviews, f"meta_{domain}.json.gz": metadata})
    data = Settings.from_file(str(CONFIGS / f"{config}.yaml")).data
    sharded = shard_logs(Logs(["*_5.json.gz"], ["meta_*.json.gz"], [], domains[0], data))
    assert sharded.summary.events == dict.fromkeys(domains, 3)
    assert sharded.events("cloud")["positive"].to_list() == positive
    assert sharded.run.cloud.items.read_table()["title"].to_list() == [domains[0], None, None]


def test_the_papers_tenrec_set_up(write_tree, shard_logs):
    video = "user_id,item_id,click,follow,like,share,video_category,watching_times,gender,age\n"
    video += "1,9,0,0,0,0,\\N,0,1,4\n2,8,1,0,1,0,1,3,2,2\n"
    article = (
        "user_id,item_id,click,gender,age,exposure_count,click_count,like_count,comment_count,"
        "read_percentage,item_score1,item_score2,category_second,category_first,item_score3"
    )
    rows = [f"1,{item},1.0,1,4,900,90,9,0,55,1,\\N,11906,119,3" for item in (9, 3, 7, 3)]
    outcomes = [",read,read_time,share,like,follow,favorite"] + [",True,30,0,0,0,0"] * 4
    write_tree({"QK-video.csv": video, "QB-video.csv": video})
    write_tree({"QB-article.csv": "\n".join([article, *rows])})
    write_tree({"QK-article.csv": "\n".join(map(str.__add__, [article, *rows], outcomes))})
    data = Settings.from_file(str(CONFIGS / "tenrec-articles.yaml")).data

    sharded = shard_logs(Logs(["Q*.csv"], ["Q*.csv"], ["QK-article.csv"], "QK-article", data))
    assert "".join(sharded.events("cloud")["item_id"]) == "9373"
    assert sharded.events("devices").filter(domain="QK-video")["positive"].to_list() == [
        False,
        True,
    ]
    assert sharded.run.cloud.items.read_table().row(0, named=True) == {
        "item_id": "3",
        "category_id": "119",
        "item_score1": "1",
        "item_score3": "3",
        "subcategory_id": "11906",
    }
    assert sharded.run.cloud.profiles.read_table().rows() == [("1", "4", "1")]
    with refused("QK-video.csv", "profiles go to the cloud"):
        Logs(["Q*.csv"], [], ["QK-video.csv"], "QK-article", data).check()


@pytest.mark.parametrize("name", ["dataset_TSMC2014_NYC.txt", "dataset_TSMC2014_NYC.csv"])
def test_foursquare(write_tree, name):
    visits = "".join(
        f"7,v{category},{category},Café,40.75,-73.97,-240,Thu Jan 01 00:01:00 +0000 1970\n"
        for category in ("c3", "c3", "c9")
    )
    header = "userId,venueId,venueCategoryId,venueCategory,latitude,longitude,timezoneOffset,"
    original, kaggle = (
        visits.replace(",", "\t").encode("latin-1"),
        f"{header}utcTimestamp\n{visits}",
    )
    tree = "c3,Pet Café,c2,3\nc1,Food,,1\nc2,Café,c1,2\nc8,Loop,c8,2\n".encode("latin-1")
    write_tree({name: original if name.endswith(".txt") else kaggle, "categories.csv": tree})
    settings = {"format": "foursquare", "category_tree": "categories.csv"}

    events = read(name, {"events of a category outside the tree": 1}, **settings)
    assert events.rows() == [("7", "vc3", 60, None, True, "Food")] * 2
    assert read_items(name, **settings).rows.rows() == [("Food", "vc3", "Café", "40.75", "-73.97")]
    with refused(name, "set data.category_tree"):
        read(name, format="foursquare")


def test_recbole(write_tree, shard_logs):
    write_tree(
        {
            "ml/ml.inter": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"
            "01\t7\t3\t881250949.0\n01\t8\t5\t881250950.0\n",
            "ml/ml.item": 'item_id:token\ttitle:token_seq\n7\t"Heat, an open quote\n8\tUp\n',
            "ml/ml.user": "user_id:token\tage:float\n01\t24\n",
        }
    )
    sharded = shard_logs(Logs(["ml"], ["ml"], ["ml"], "ml", DataSettings(min_rating=4)))
    assert sharded.events("cloud").drop("position").rows() == [
        ("01", "7", 881250949, False),
        ("01", "8", 881250950, True),
    ]
    assert sharded.run.cloud.items.read_table()["title"].to_list() == ['"Heat, an open quote', "Up"]
    assert sharded.run.cloud.profiles.read_table().to_dicts() == [{"user_id": "01", "age": "24"}]
    assert not sharded.summary.warnings
