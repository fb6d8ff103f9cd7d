"""A sweep as a Ray job. It takes the arguments of `decocdr sweep`.

ray job submit --working-dir . -- python jobs/sweep.py --space /data/space.yaml \
    --events /data/events.csv --target shop --out /data/reports/first
"""

import sys

from decocdr_ray.cli.main import main

main(["sweep", *sys.argv[1:]])
