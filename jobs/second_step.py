"""The next round's second step as a Ray job. It takes the arguments of jobs/fit.py.

It first does any earlier stage that is missing, and pauses afterwards unless the run is finished.
"""

import sys

from decocdr_ray.cli.main import main

main(["fit", "--until=second-step", *sys.argv[1:]])
