"""The live fleet as a Ray job. It takes the arguments of `decocdr fleet`.

ray job submit --working-dir . -- python jobs/fleet.py /data/runs/first --url http://localhost:8000
"""

import sys

from decocdr_ray.cli.main import main

main(["fleet", *sys.argv[1:]])
