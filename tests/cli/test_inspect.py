import os

import pytest

from decocdr_ray.cli.main import main


@pytest.fixture
def inspect(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(files, *arguments):
        for name, content in files.items():
            (tmp_path / name).write_text(content)
        main(["inspect", *arguments])
        assert sorted(os.listdir()) == sorted(files)
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return run


def test_it_shows_what_was_understood(inspect):
    prices = "".join(f"i{number},shop,{number}.5\n" for number in range(20))
    files = {
        "shop.csv": "Orders\nCustomer;Item ID;Timestamp;Stars;Note\n"
        "ann;i1;31.01.2024;4,5;x\nbo;i2;02.02.2024;2;\n;i3;;;\n",
        "news.jsonl": '{"user_id": "ann", "item_id": "n"}',
        "items.csv": f"item_id,domain,price\n{prices}free,shop,—\n",
        "data.yaml": "data: {min_rating: 4, columns: {user_id: customer, rating: stars}}",
    }
    events = "--events", "shop=shop.csv", "news=news.jsonl"
    lines = inspect(
        files, *events, "--items", "items.csv", "--target", "shop", "--config", "data.yaml"
    )
    assert {
        "Events shop.csv: text separated by ';', header on line 2",
        "read user_id <- Customer, rating <- Stars, item_id <- Item ID, timestamp <- Timestamp",
        "not read Note",
        "domain events negative undated users shared items times (UTC)",
        "news 1 0 1 1 1 0 none",
        "shop 2 1 0 2 1 21 2024-01-31 00:00:00 to 2024-02-02 00:00:00",
        "Items price (number)",
        "Counted 1 events without user_id",
        "No number price 1",
    } <= set(lines)


def test_without_a_target_it_lists_the_domains_and_names_are_only_names(inspect):
    log = "user_id,item_id,domain\nu,i,a'b\nu,i,\x1b[2J\nv,i,<b>\n"
    files = {"e.csv": log, "x.csv": "user_id,item_id\nu,i\n"}
    lines = inspect(files, "--events", "e.csv", "../x=x.csv")
    assert {f"{name} 1 0 1 1 1 0 none" for name in ("a'b", r"\x1b[2J", "../x")} <= set(lines)
    assert lines[-1].startswith("Warning domain '<b>' shares no user with another")
