"""What an audit found: audit.json, and the same as a table and a page."""

from msgspec import Struct

from decocdr_ray.evaluation.audit.exposure import Exposure
from decocdr_ray.evaluation.pages import label, plot, render_page
from decocdr_ray.evaluation.statistics import Estimate, with_interval

FORMAT = 1


class Leak(Struct, frozen=True):
    """Shares of users whose trait is guessed, and the gain over guessing from target data."""

    right: float
    gain: Estimate
    cold_gain: Estimate | None  # among users without target events, if there are enough


class Scenario(Struct, frozen=True):
    name: str
    reports: int  # per device
    epsilon: float | None  # in all, where it bounds what was received
    ndcg: Estimate | None  # of the re-ranked lists; None where the feedback trains nothing
    leaks: dict[str, Leak]


class TraitSummary(Struct, frozen=True):
    users: int
    cold_users: int
    classes: int
    commonest: float  # the share that is right by always naming the commonest class


class Audit(Struct, frozen=True):
    format: int
    target: str
    split: str
    scored_users: int
    raw_ndcg: Estimate
    traits: dict[str, TraitSummary]
    scenarios: list[Scenario]
    default: str  # the scenario of the given settings
    exposure: Exposure


def table(audit: Audit) -> list[list[str]]:
    """The header first."""
    rows = [["the cloud receives", "ε in all", "NDCG@10"]]
    for name in audit.traits:
        rows[0] += [f"{name}: guessed", "gain, in points"]
    for each in audit.scenarios:
        epsilon = "unbounded" if each.epsilon is None else f"{each.epsilon:g}"
        rows.append([each.name, epsilon, f"{each.ndcg.value:.4f}" if each.ndcg else ""])
        for leak in each.leaks.values():
            rows[-1] += [f"{leak.right:.0%}", points(leak.gain)]
    return rows


def findings(audit: Audit) -> list[str]:
    none, default = audit.scenarios[0], next(s for s in audit.scenarios if s.name == audit.default)
    lines = [
        f"The provider guesses the main local {name} of {none.leaks[name].right:.0%} of users from "
        f"target data, and of {default.leaks[name].right:.0%} with {default.name}."
        for name in audit.traits
    ]
    pool = audit.exposure
    whole = (
        ""
        if pool.collected == pool.pool
        else f" At that pace it has all in {pool.seconds_for_pool:,.0f} s."
    )
    return [
        *lines,
        f"One slate shows {pool.by_repeating:,} of {pool.pool:,} items. A device that claims to "
        f"use them all collects {pool.collected:,} in {pool.slates} slates, which the rate "
        f"limit delays by {pool.seconds:,.0f} s.{whole}",
    ]


def points(share: Estimate | None) -> str:
    if share is None or share.low is None or share.high is None:
        return ""
    return with_interval(Estimate(100 * share.value, 100 * share.low, 100 * share.high), "+.1f")


def render(audit: Audit) -> str:
    plots = {name: _trade_off(audit, name) for name in audit.traits}
    return render_page(
        "audit.html",
        audit=audit,
        findings=findings(audit),
        table=table(audit),
        plots=plots,
        points=points,
    )


def _trade_off(audit: Audit, trait: str) -> str:
    with plot(height=4.6) as drawn:
        axes = drawn.axes
        axes.axhline(audit.raw_ndcg.value, color="#6b7280", linestyle=":", label="no re-ranking")
        measured = [(each, each.ndcg) for each in audit.scenarios if each.ndcg]
        for (each, ndcg), marker in zip(measured, "osD^vP*X<>", strict=False):
            gain = each.leaks[trait].gain
            axes.errorbar(
                100 * gain.value,
                ndcg.value,
                xerr=_spread(gain, 100),
                yerr=_spread(ndcg, 1),
                marker=marker,
                linestyle="",
                elinewidth=0.5,
                label=each.name,
            )
        axes.set(xlabel=f"gain in guessing the {label(trait)}, in points", ylabel="NDCG@10")
        axes.figure.legend(loc="outside lower center", ncols=2, fontsize=8)
    return drawn.uri


def _spread(found: Estimate, scale: float) -> list[list[float]]:
    return [[scale * abs((bound or 0) - found.value)] for bound in (found.low, found.high)]
