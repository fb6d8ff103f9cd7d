"""Ranked lists as a Ray job. It takes the arguments of `decocdr recommend`.

ray job submit --working-dir . -- python jobs/recommend.py /data/runs/first \
    --users /data/users.csv --out /data/lists.csv
"""

import sys

from decocdr_ray.cli.main import main

main(["recommend", *sys.argv[1:]])
