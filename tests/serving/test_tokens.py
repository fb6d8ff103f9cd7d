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
from decocdr_ray.serving.signing import UnknownKey, read_keys, retire_keys, rotate_keys
from decocdr_ray.serving.slate_ids import Arm, Receipt, SlateIds
from decocdr_ray.serving.tokens import InvalidToken, Tokens, create_signing_key, mint_token
from decocdr_ray.storage import Location

SLATE = Slate(
    model_version="v7",
    features_version="v6",
    cold=False,
    trust=0.5,
    items=[SlateItem("ab", 2.0, b""), SlateItem("c", 1.0, b"")],
)
RECEIPT = Receipt.of(SLATE, 0, Arm(3, True))


def slate_id(cloud, user_id):
    return SlateIds(read_keys(cloud)).issue(user_id, RECEIPT)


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
    assert Tokens(read_keys(keyed)).verify(token).user_id == "u1"


def test_a_missing_or_emptied_key_is_named(keyed):
    keyed.signing_key.write_bytes(b"")
    with pytest.raises(DecocdrError, match="is damaged"):
        Tokens(read_keys(keyed))
    keyed.signing_key.delete()
    with pytest.raises(DecocdrError, match="no signing key"):
        mint_token(keyed, None)


def test_a_user_acts_for_one_and_an_admin_for_all(keyed):
    verify = Tokens(read_keys(keyed)).verify
    assert verify(mint_token(keyed, "admin")).acts_for("admin")
    assert not verify(mint_token(keyed, "admin")).acts_for("u1")
    assert verify(mint_token(keyed, None)).acts_for("u1")


def test_a_remembered_token_still_expires(keyed, monkeypatch):
    verifier, token = (
        Tokens(read_keys(keyed)),
        mint_token(keyed, "u1", lifetime=timedelta(minutes=1)),
    )
    verifier.verify(token)
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(InvalidToken, match="expired"):
        verifier.verify(token)


@pytest.mark.filterwarnings("ignore:The HMAC key is")
def test_tokens_of_another_make_are_refused(keyed, other):
    (key,), verifier = read_keys(keyed), Tokens(read_keys(keyed))
    claims = {"role": "admin", "exp": int(time.time()) + 60}

    def signed(claims, secret=key.derived("bearer"), algorithm="HS256"):  # noqa: B008
        return jwt.encode(claims, secret, algorithm, {"kid": key.id})

    assert verifier.verify(signed(claims)).user_id is None
    for token in [
        mint_token(other, None),
        signed(claims, read_keys(other)[0].derived("bearer")),
        signed(claims, None, "none"),
        signed(claims, algorithm="HS512"),
        signed({"role": "admin"}),  # would never expire
        signed({**claims, "role": "user"}),  # no user is not every user
        slate_id(keyed, "u1"),
        "",
        "é.é.é",
    ]:
        with pytest.raises((InvalidToken, UnknownKey)):
            verifier.verify(token)


def test_a_slate_id_tells_another_replica_what_was_sent(keyed):
    receipt = SlateIds(read_keys(keyed)).read("ü.1", slate_id(keyed, "ü.1"))
    assert (receipt.features_version, receipt.arm) == ("v6", Arm(3, True))
    assert receipt.unlisted(["c", "a", "ab", "bc"]) == ["a", "bc"]
    assert Receipt.of(SLATE, 0, None).nonce != receipt.nonce


def test_slate_ids_of_another_make_are_refused(keyed, other):
    key, payload, signature = slate_id(keyed, "u1").split(".")
    for foreign in [
        f"{key}.{payload}A.{signature}",
        slate_id(keyed, "u2"),
        slate_id(other, "u1"),
        mint_token(keyed, "u1"),
        "",
    ]:
        with pytest.raises(DecocdrError, match="no such slate"):
            SlateIds(read_keys(keyed)).read("u1", foreign)


def test_retiring_ends_old_tokens_and_spares_queued_feedback(keyed):
    token, slate = mint_token(keyed, "u1"), slate_id(keyed, "u1")
    rotate_keys(keyed)
    assert Tokens(read_keys(keyed)).verify(token).user_id == "u1"
    retire_keys(keyed)
    with pytest.raises(InvalidToken, match="retired"):
        Tokens(read_keys(keyed)).verify(token)
    assert SlateIds(read_keys(keyed)).read("u1", slate) == RECEIPT
    assert Path(keyed.signing_key.path).stat().st_mode & 0o777 == 0o600


def test_minting_needs_neither_ray_nor_torch():
    source = "import sys, decocdr_ray.serving.tokens; print({'ray', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "set()\n"
