"""The whole loop as a Ray job. It takes the arguments of `decocdr fit`.

ray job submit --working-dir . -- python jobs/fit.py --events /data/events.csv --target shop \
    --out /data/runs/first
"""

import sys

from decocdr_ray.cli.main import main

main(["fit", *sys.argv[1:]])
