"""The device model's export as a Ray job. It takes the arguments of `decocdr export`.

ray job submit --working-dir . -- python jobs/export.py /data/runs/first --out /data/device-model
"""

import sys

from decocdr_ray.cli.main import main

main(["export", *sys.argv[1:]])
