"""Search over settings and seeds, and write a config for fit. Run it again to resume."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from decocdr_ray.cli.evaluating import add_task, keywords, print_lines
from decocdr_ray.errors import DecocdrError


def add_arguments(command: ArgumentParser) -> None:
    add_task(command)
    command.add_argument(
        "--space", required=True, metavar="FILE", help="YAML such as `ranking.steps: [500, 1000]`"
    )
    command.add_argument(
        "--stage",
        choices=("raw", "cloud", "device"),
        default="device",
        help="the lists to score (device); all but raw read local logs, so the result is pooled",
    )
    command.add_argument("--seeds", type=int, default=3, metavar="N", help="per combination (3)")
    command.add_argument(
        "--points", type=int, default=20, metavar="N", help="most combinations to try (20)"
    )


def execute(space: str, **options: Any) -> None:
    import yaml

    from decocdr_ray.api.evaluation import sweep
    from decocdr_ray.cli.display import progress_bars
    from decocdr_ray.evaluation.statistics import in_words

    try:
        values = yaml.safe_load(Path(space).read_bytes())
    except yaml.YAMLError as error:
        raise DecocdrError(f"{space}: {' '.join(str(error).split())}") from error
    with progress_bars() as stages:
        results = sweep(**keywords(**options), space=values, stages=stages)
    print_lines(
        f"NDCG@{results.top} of {results.stage} for {results.users:,} users ({results.protocol}):",
        *(
            f"{point.ndcg.value:.4f}  {in_words(point.over_start)}  {point.changes}"
            if point.changes
            else f"{point.ndcg.value:.4f}  unchanged"
            for point in results.points
        ),
        f"Wrote best.yaml{', marked as pooled,' * results.pooled} and sweep.json to "
        f"{options['out']}. The best of many scores is optimistic: check it with `evaluate`.",
    )
