"""The paper's experiments as a Ray job. It takes the arguments of `decocdr experiment`.

ray job submit --working-dir . -- python jobs/experiment.py table2 \
    --events /data/events.csv --target shop --out /data/reports/first
"""

import sys

from decocdr_ray.cli.main import main

main(["experiment", *sys.argv[1:]])
