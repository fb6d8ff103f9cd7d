"""An evaluation as a Ray job. It takes the arguments of `decocdr evaluate`.

ray job submit --working-dir . -- python jobs/evaluate.py \
    --events /data/events.csv --target shop --out /data/reports/first
"""

import sys

from decocdr_ray.cli.main import main

main(["evaluate", *sys.argv[1:]])
