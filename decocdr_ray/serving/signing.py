"""The run's secret, and the keys that are derived from it."""

import hmac
import os
import secrets
from pathlib import Path

from pyarrow import fs

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder

_SECRET_BYTES = 32


def create_signing_key(cloud: CloudFolder) -> None:
    """Give the run a random secret. One that it has is kept, and so its tokens stay valid."""
    file = cloud.signing_key
    if file.exists():
        return
    secret = secrets.token_hex(_SECRET_BYTES).encode()
    if not isinstance(file.filesystem, fs.LocalFileSystem):
        file.write_bytes(secret)
        return

    draft = Path(file.draft().path)
    draft.parent.mkdir(parents=True, exist_ok=True)
    # The mode is given at creation: whoever opened the file before a chmod could go on reading.
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as output:
        output.write(secret)
    draft.replace(file.path)


def derived_key(cloud: CloudFolder, purpose: str) -> bytes:
    """Each purpose has its own key, so what was signed for one never passes for another."""
    file = cloud.signing_key
    try:
        secret = file.read_bytes().strip()
    except (FileNotFoundError, NotADirectoryError):
        raise DecocdrError(f"no signing key at {file}: is this the folder of a fit?") from None
    except OSError as error:
        raise DecocdrError(f"cannot read the signing key at {file}: {error.strerror}") from None
    if len(secret) < _SECRET_BYTES:
        raise DecocdrError(f"the signing key at {file} has fewer than {_SECRET_BYTES} bytes")
    return hmac.digest(secret, purpose.encode(), "sha256")
