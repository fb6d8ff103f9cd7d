"""Write the device model as ONNX, for an app."""

from argparse import ArgumentParser

from decocdr_ray.cli.arguments import add_run


def add_arguments(command: ArgumentParser) -> None:
    add_run(command)
    command.add_argument("--out", required=True, metavar="DIR", help="the folder for the files")
    command.add_argument("--version", metavar="V", help="such as v1; by default the newest")


def execute(run: str, out: str, version: str | None) -> None:
    from decocdr_ray.api.exporting import export

    sizes = export(run, out=out, version=version)
    print(f"Wrote to {out}:")
    for name, size in sizes.items():
        print(f"  {name:<18}{size / 1000:>7,.1f} KB")
