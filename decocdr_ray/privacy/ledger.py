"""A device's privacy budget, and the only way out for anything that depends on local data."""

import random

from msgspec import Struct

from decocdr_ray.privacy.mechanism import randomize
from decocdr_ray.privacy.settings import PrivacySettings
from decocdr_ray.protocol import Report

_DAY = 86_400
_ROUNDING = 1 + 1e-9


class Ledger(Struct):
    """What one device has spent: (time in seconds, epsilon) per report."""

    charges: list[tuple[float, float]] = []

    def release(
        self,
        answers: list[int],
        options: int,
        settings: PrivacySettings,
        now: float,
        noise: random.Random,
    ) -> Report | None:
        """Charge the budget and randomize the next question's answer; None if the budget is spent.

        `answers` holds the true answer to each question. Which one is asked, and whether a report
        is made, depends on earlier charges alone.
        """
        epsilon = float("inf" if settings.exact else settings.report_epsilon)
        if not (settings.exact or epsilon <= self.left(settings, now) * _ROUNDING):
            return None
        question = len(self.charges) % len(answers)
        self.charges.append((now, epsilon))
        return Report(question, randomize(answers[question], options, epsilon, noise), epsilon)

    def left(self, settings: PrivacySettings, now: float) -> float:
        """The epsilon that may still be spent at this moment."""
        # A charge dated after `now` counts too: turning the clock back frees nothing.
        start = now - settings.window_days * _DAY
        recent = sum(cost for time, cost in self.charges if time > start)
        ever = sum(cost for _, cost in self.charges)
        return max(0.0, min(settings.window_epsilon - recent, settings.lifetime_epsilon - ever))
