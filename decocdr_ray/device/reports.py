"""The reports of simulated devices."""

import random
from collections.abc import Sequence

from decocdr_ray.device.inputs import Cohort
from decocdr_ray.models import graphs
from decocdr_ray.models.regions import Regions
from decocdr_ray.privacy.ledger import Ledger
from decocdr_ray.privacy.settings import PrivacySettings
from decocdr_ray.protocol import Report


def make_reports(
    regions: Regions,
    cohort: Cohort,
    ledgers: Sequence[Ledger],
    noises: Sequence[random.Random],
    settings: PrivacySettings,
    now: float,
) -> list[Report | None]:
    """Charges the ledgers. A device without local events reports too."""
    answers = graphs.answer(regions, graphs.tensors(cohort.seen)).tolist()
    return [
        ledger.release(own, regions.answers, settings, now, noise)
        for own, ledger, noise in zip(answers, ledgers, noises, strict=True)
    ]
