"""The privacy audit as a Ray job. It takes the arguments of `decocdr audit`.

ray job submit --working-dir . -- python jobs/audit.py --events /data/events.csv \
    --items /data/items.csv --target shop --out /data/audit
"""

import sys

from decocdr_ray.cli.main import main

main(["audit", *sys.argv[1:]])
