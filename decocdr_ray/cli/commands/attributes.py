"""Alignment, step 5: write vectors as the item attribute that fit and devices read."""

from argparse import ArgumentParser


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument(
        "--vectors", required=True, metavar="FILE", help="from `decocdr follow` or `decocdr align`"
    )
    command.add_argument("--out", required=True, metavar="FILE.csv")
    command.add_argument("--overwrite", action="store_true", help="replace what was written before")


def execute(vectors: str, out: str, overwrite: bool) -> None:
    from decocdr_ray.api.attributes import write_attributes

    rows = write_attributes(vectors, out=out, overwrite=overwrite)
    print(f"Items written to {out}: {rows.height:,}.")
