import os
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import jwt
import pytest

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.protocol import Slate, SlateItem
from decocdr_ray.serving.signing import derived_key
from decocdr_ray.serving.slate_ids import SlateIds
from decocdr_ray.serving.tokens import InvalidToken, TokenVerifier, create_signing_key, mint_token
from decocdr_ray.storage import Location

SLATE = Slate(
    model_version="v7",
    cold=False,
    trust=0.5,
    items=[SlateItem("ab", 2.0, b""), SlateItem("c", 1.0, b"")],
)


@pytest.fixture
def other(tmp_path):
    cloud = CloudFolder(Location.of(tmp_path / "other"))
    create_signing_key(cloud)
    return cloud


def test_only_the_owner_can_read_the_key_whatever_the_umask(tmp_path):
    cloud = CloudFolder(Location.of(tmp_path))
    umask = os.umask(0)
    try:
        create_signing_key(cloud)
    finally:
        os.umask(umask)
    assert Path(cloud.signing_key.path).stat().st_mode & 0o777 == 0o600
    assert [file.name for file in tmp_path.iterdir()] == [cloud.signing_key.name]


def test_tokens_outlive_a_second_creation_of_the_key(keyed):
    token = mint_token(keyed, "u1")
    create_signing_key(keyed)
    assert TokenVerifier(keyed).verify(token).user_id == "u1"


def test_a_missing_or_emptied_key_is_named(keyed):
    keyed.signing_key.write_bytes(b"")
    with pytest.raises(DecocdrError, match="fewer than 32 bytes"):
        TokenVerifier(keyed)
    keyed.signing_key.delete()
    with pytest.raises(DecocdrError, match="no signing key"):
        mint_token(keyed, None)


def test_a_user_acts_for_one_and_an_admin_for_all(keyed):
    verify = TokenVerifier(keyed).verify
    assert verify(mint_token(keyed, "admin")).acts_for("admin")
    assert not verify(mint_token(keyed, "admin")).acts_for("u1")
    assert verify(mint_token(keyed, None)).acts_for("u1")


def test_a_remembered_token_still_expires(keyed, monkeypatch):
    verifier, token = TokenVerifier(keyed), mint_token(keyed, "u1", lifetime=timedelta(minutes=1))
    verifier.verify(token)
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(InvalidToken, match="expired"):
        verifier.verify(token)


@pytest.mark.filterwarnings("ignore:The HMAC key is")
def test_tokens_of_another_make_are_refused(keyed, other):
    key, verifier = derived_key(keyed, "bearer"), TokenVerifier(keyed)
    claims = {"role": "admin", "exp": int(time.time()) + 60}
    assert verifier.verify(jwt.encode(claims, key, "HS256")).user_id is None
    for token in [
        mint_token(other, None),
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, key, "HS512"),
        jwt.encode({"role": "admin"}, key, "HS256"),  # would never expire
        jwt.encode({**claims, "role": "user"}, key, "HS256"),  # no user is not every user
        SlateIds(keyed).issue("u1", SLATE),
        "",
        "é.é.é",
    ]:
        with pytest.raises(InvalidToken):
            verifier.verify(token)


def test_a_slate_id_tells_another_replica_what_was_sent(keyed):
    slate_id = SlateIds(keyed).issue("ü.1", SLATE)
    receipt = SlateIds(keyed).read(slate_id)
    assert (receipt.user_id, receipt.model_version) == ("ü.1", "v7")
    assert receipt.issued == pytest.approx(time.time(), abs=60)
    assert receipt.lists(["ab", "c"])
    assert not receipt.lists(["c", "ab"])
    assert not receipt.lists(["a", "bc"])
    assert SlateIds(keyed).issue("ü.1", SLATE) != slate_id


def test_slate_ids_of_another_make_are_refused(keyed, other):
    ids = SlateIds(keyed)
    mine, theirs = (ids.issue(user, SLATE).split(".") for user in ("u1", "u2"))
    for slate_id in [
        f"{theirs[0]}.{mine[1]}",
        SlateIds(other).issue("u1", SLATE),
        mint_token(keyed, "u1"),
        "",
    ]:
        with pytest.raises(DecocdrError, match="not issued"):
            ids.read(slate_id)


def test_minting_needs_neither_ray_nor_torch():
    source = "import sys, decocdr_ray.serving.tokens; print({'ray', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "set()\n"
