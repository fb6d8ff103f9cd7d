"""The few sentences that a report opens with, and its small print."""

from decocdr_ray.alignment.outcome import Provider
from decocdr_ray.data.counts import ShardSummary
from decocdr_ray.evaluation.experiments.experiment import judged
from decocdr_ray.evaluation.method import Bench
from decocdr_ray.evaluation.results import Row
from decocdr_ray.evaluation.statistics import in_words
from decocdr_ray.evaluation.task import Task

_OPENINGS = {
    "gain": "Local data pays on these logs, beyond noise.",
    "loss": "There is no gain: local data does harm on these logs, beyond noise.",
    "within noise": "There is no gain beyond noise on these logs.",
    "too few users": "There are too few users to tell a gain from noise.",
}
_PEERS = {
    "target": "on target data alone",
    "pooled": "that pools everybody's local logs but knows items by id alone",
    "federated": "that is federated and knows items by id alone",
}
_SIMPLE = (
    "These baselines are simple, so a lead over them is not the worth of local data: only the "
    "change over raw is. A pooled model that also reads items' attributes may beat device."
)


def answer(bench: Bench, methods: dict[str, Row], users: dict[str, int]) -> list[str]:
    device, raw = methods["device"], methods["raw"]
    before, after = raw.slices["all"], device.slices["all"]
    ndcg = f"NDCG@{bench.task.protocol.top}"
    if reason := device.details["no_rounds_because"]:
        sentences = [
            f"There is no gain, because {reason}. {ndcg} of {users['all']:,} users is "
            f"{after.ndcg.value:.4f}."
        ]
    else:
        sentences = [
            f"{_OPENINGS[after.over_raw.verdict]} Feedback and re-ranking on the device take "
            f"{ndcg} from {before.ndcg.value:.4f} to {after.ndcg.value:.4f}, a change of "
            f"{in_words(after.over_raw)} over {users['all']:,} users.",
            " ".join(
                f"{name.capitalize()} users ({count:,}): {judged(device.slices[name].over_raw)}."
                for name, count in users.items()
                if name != "all"
            ),
            _price(device),
        ]
    comparisons = []
    for family, kind in _PEERS.items():
        peers = {name: row.slices["all"] for name, row in methods.items() if row.family == family}
        if peers:
            best = max(peers, key=lambda name: peers[name].ndcg.value)
            found = judged(peers[best].device_over_it)
            comparisons.append(f"Device over the best baseline {kind} ({best}): {found}.")
    return [*sentences, " ".join([*comparisons, _SIMPLE])]


def _price(device: Row) -> str:
    reports, epsilon = device.details["reports"], device.details["epsilon"]
    if not reports:
        return "No report leaves a device, so this costs ε = 0."
    if epsilon is None:
        return "Reports are exact here, so they have no privacy guarantee."
    return (
        f"It costs each device ε = {epsilon:g} in all, for {reports} randomized "
        f"report{'s' * (reports > 1)}. Local events stay on the device."
    )


def notes(task: Task, data: ShardSummary, device: Row, skipped: list[str]) -> list[str]:
    new = task.truth.join(task.seen, on="item_id", how="anti").height / task.truth.height
    return [
        f"Methods saw {task.events.height:,} events of {1 + len(task.local_domains)} domains, "
        f"and a pool of {task.pool.height:,} items.",
        f"Of {task.truth.height:,} held-out pairs, {new:.0%} are of items that nobody had taken "
        "before the cut. If a catalogue lists only items that are used at some time, having no "
        "events hints at the future; the column “used items” leaves those pairs out.",
        *(f"Left out: {count:,} {reason}." for reason, count in task.left_out.items()),
        *(
            f"Left out by devices: {count:,} events of “{domain}”, whose items have none of the "
            "target's attributes."
            for domain, count in device.details["unusable"].items()
        ),
        *(
            f"Alignment of “{domain}”: {Provider(**outcome)}."
            for domain, outcome in device.details["aligned"].items()
        ),
        *(f"Counted in reading: {count:,} {reason}." for reason, count in data.dropped.items()),
        *(f"Warning: {warning}" for warning in data.warnings),
        *([f"Not run, for lack of a local domain: {', '.join(skipped)}."] if skipped else []),
    ]
