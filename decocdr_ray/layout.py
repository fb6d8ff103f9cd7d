"""Where everything lies in a run folder. Nothing under `cloud/` may depend on a local log,
except for randomized reports and what is trained on them."""

from dataclasses import dataclass

from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

# Users are spread over this many shards whatever the size of the logs: a count that followed
# the size would tell the cloud how large the local logs are.
SHARDS = 16


def _shard_file(folder: Location, shard: int) -> Location:
    return folder / f"shard-{shard:02d}.parquet"


@dataclass(frozen=True)
class CloudFolder:
    """All that the provider holds. Serving needs nothing else."""

    root: Location

    @property
    def items(self) -> Location:
        return self.root / "items.parquet"

    @property
    def profiles(self) -> Location:
        return self.root / "profiles.parquet"

    @property
    def models(self) -> Location:
        return self.root / "models"

    @property
    def anchor_timeline(self) -> Location:
        """With `anchor_vectors`, what the provider gives to those who follow it."""
        return self.root / "for-followers" / "timeline.parquet"

    @property
    def anchor_vectors(self) -> Location:
        return self.root / "for-followers" / "vectors.parquet"

    @property
    def signing_key(self) -> Location:
        return self.root / "signing.key"

    @property
    def state(self) -> Location:
        """What an endpoint on one machine keeps for itself, such as its SQLite file."""
        return self.root / "state"

    @property
    def incoming(self) -> Location:
        """Other runs, left here to be published as versions of this one."""
        return self.root / "incoming"

    @property
    def retraining(self) -> "CloudFolder":
        """Exists while a retraining runs."""
        return CloudFolder(self.root / "retraining")

    @property
    def episodes(self) -> Location:
        """Training examples, kept from the first step until the last feedback round."""
        return self.root / "episodes"

    def events(self, shard: int) -> Location:
        return _shard_file(self.root / "events", shard)

    def simulated_reports(self, shard: int) -> Location:
        """A folder with a file per round."""
        return self.root / "simulated-reports" / f"shard-{shard:02d}"


@dataclass(frozen=True)
class DevicesFolder:
    """What simulated devices keep to themselves."""

    root: Location

    @property
    def items(self) -> Location:
        return self.root / "items.parquet"

    @property
    def noise_seed(self) -> Location:
        return self.root / "noise.seed"

    def events(self, shard: int) -> Location:
        return _shard_file(self.root / "events", shard)

    def states(self, shard: int) -> Location:
        return _shard_file(self.root / "states", shard)


@dataclass(frozen=True)
class RunFolder:
    root: Location

    @property
    def cloud(self) -> CloudFolder:
        return CloudFolder(self.root / "cloud")

    def fitted_cloud(self) -> CloudFolder:
        if not self.cloud.root.is_folder():
            raise DecocdrError(f"{self.root} is not a run: it has no cloud folder")
        if not self.cloud.models.children():
            raise DecocdrError(f"{self.root}: no model here; `decocdr fit` makes one")
        return self.cloud

    @property
    def devices(self) -> DevicesFolder:
        return DevicesFolder(self.root / "devices")

    @property
    def summary(self) -> Location:
        return self.root / "run.json"

    @property
    def log(self) -> Location:
        return self.root / "fit.log"
