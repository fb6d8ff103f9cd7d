"""The paper's rule (Section 2): Support, Confidence = P(y|x) and Lift = P(y|x) / P(y|not x)."""

from functools import partial

import numpy as np
import polars as pl

from decocdr_ray.alignment.counting import Counts, Sweeper, count_together
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.timeline import Period, Timeline


def confident_pairs(
    anchor: Timeline, follower: Timeline, period: Period, settings: AlignSettings, sweeper: Sweeper
) -> pl.DataFrame:
    support, width = anchor.counts(), 2 * settings.window + 1
    anchor = anchor.take(support[anchor.item] > settings.support)
    screen = partial(_is_confident, support, settings.confidence)
    least = int(settings.support * settings.confidence) + 1
    pairs = count_together(anchor, follower, settings.window, least, screen, sweeper)
    confidence = pairs.together / support[pairs.anchor]
    with_x = anchor.coverage(width, period)[pairs.anchor]
    with_y = follower.coverage(width, period)[pairs.follower]
    with np.errstate(divide="ignore", invalid="ignore"):
        # From P(y) = P(x) P(y|x) + P(not x) P(y|not x).
        lift = confidence * (1 - with_x) / (with_y - with_x * confidence).clip(min=0)
    return (
        pl.DataFrame(pairs._asdict() | {"support": support[pairs.anchor], "lift": lift})
        .filter(lift > settings.lift)
        .with_columns(when=pl.lit("around"), p_value=None)
    )


def _is_confident(support: np.ndarray, confidence: float, pairs: Counts) -> np.ndarray:
    return pairs.together / support[pairs.anchor] > confidence
