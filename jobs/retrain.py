"""Retraining from an endpoint's feedback as a Ray job. It takes the arguments of `decocdr retrain`.

ray job submit --working-dir . -- python jobs/retrain.py /data/runs/first --promote
"""

import sys

from decocdr_ray.cli.main import main

main(["retrain", *sys.argv[1:]])
