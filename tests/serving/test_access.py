"""Who may call what, and the OpenAPI description."""

import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from decocdr_ray.serving.routes import OPERATIONS
from decocdr_ray.serving.tokens import mint_token

from .harness import Site, bearer, copy_of, eventually

OPEN = {"/healthz", "/readyz"}
FOR_DEVICES = {"/v1/recall", "/v1/feedback", "/v1/users", "/v1/device-model/{version}"}


@pytest.fixture(scope="module")
def shared_site(pristine, tmp_path_factory):
    with Site(copy_of(pristine, tmp_path_factory.mktemp("run")), "") as site:
        yield site.cloud, site.replica()


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda own: f"{own.method} {own.path}")
def test_every_route_with_no_token_an_expired_one_and_anothers(shared_site, operation, user):
    cloud, http = shared_site
    message = {"user_id": user} | ({"slate_id": "x"} if operation.path == "/v1/feedback" else {})
    where = {"params": message} if operation.path == "/v1/users" else {"json": message}

    def status(token):
        request = http.build_request(operation.method, operation.path.format(version="v1"), **where)
        del request.headers["Authorization"]
        request.headers.update(bearer(token) if token else {})
        return http.send(request).status_code

    past = timedelta(seconds=-1)
    expired = mint_token(cloud, user, lifetime=past), mint_token(cloud, None, lifetime=past)
    found = [status(token) for token in (None, *expired, mint_token(cloud, "another"))]
    if operation.path in OPEN:
        assert found == [200, 200, 200, 200]
    else:  # the device model is the same for all users
        assert found == [401, 401, 401, 200 if "device-model" in operation.path else 403]
    if operation.path not in OPEN | FOR_DEVICES:
        assert status(mint_token(cloud, user)) == 403
    assert http.export(user)["events"]


def test_a_minted_token_acts_for_its_user_until_it_expires(shared_site):
    _, http = shared_site
    headers = bearer(http.ask("POST /v1/tokens", {"user_id": "u", "lifetime_seconds": 3})["token"])

    def status(user_id):
        return http.post("/v1/recall", json={"user_id": user_id}, headers=headers).status_code

    assert (status("u"), status("v")) == (200, 403)
    eventually(lambda: status("u") == 401, every=0.5)


def test_keys_rotate_without_an_outage(sqlite_site):
    first, second = sqlite_site.replica(), sqlite_site.replica(poll_seconds=60)
    polling, slate = sqlite_site.replica(), first.recall("u")
    first.ask("POST /v1/keys/rotate")
    new = bearer(first.ask("POST /v1/tokens", {"user_id": "u"})["token"])
    assert second.post("/v1/recall", json={"user_id": "u"}, headers=new).status_code == 200
    assert second.recall("u").items  # with the admin's token from before

    keys = first.ask("POST /v1/keys/retire")["keys"]
    assert [key["retired"] for key in keys] == [False, True]
    assert first.get("/v1/versions").json() == {"error": "the token's key has been retired"}
    eventually(lambda: polling.get("/v1/versions").status_code == 401)
    polling.headers.update(new)
    assert polling.feedback("u", slate).status_code == 200


def shortened(output):
    return "\n".join(line[:300] for line in output.splitlines())


def test_schemathesis_finds_no_fault(site, tmp_path):
    http = site.replica()
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_schema_conformance,negative_data_rejection,ignored_auth"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{http.base_url}/openapi.json",
    ]
    command += ["--header", f"Authorization: {http.headers['Authorization']}", "--checks", checks]
    command += ["--phases", "examples,coverage,fuzzing", "--max-examples", "15", "--seed", "0"]
    command += ["--exclude-path", "/v1/keys/retire"]  # it would end the token
    command += ["--suppress-health-check", "all", "--request-timeout", "60"]
    refusals = "[checks.negative_data_rejection]\nexpected-statuses = [400, 404, 405, 413, 422]"
    (tmp_path / "schemathesis.toml").write_text(refusals)
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, shortened(done.stdout + done.stderr)
    assert f"Tested: {len(OPERATIONS) - 1}" in done.stdout
