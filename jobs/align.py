"""Alignment as a Ray job. It takes the arguments of `decocdr align`.

ray job submit --working-dir . -- python jobs/align.py --events /data/events.csv --anchor shop \
    --follower news --out /data/aligned
"""

import sys

from decocdr_ray.cli.main import main

main(["align", *sys.argv[1:]])
