"""One device against a live endpoint. It needs only the client: `pip install ./client`.

DECOCDR_TOKEN=$(decocdr token RUN --user u1) python examples/device.py http://localhost:8000 u1

The events below suit the synthetic logs of `decocdr demo`. `--events` takes your own, as a JSON
list of [domain, item_id, attributes, time].
"""

import argparse
import json
import os
from pathlib import Path

from decocdr_ray.device.client import Device, Endpoint, Event

EVENTS = [
    ["news", "n1", {"title": "gravel bicycle pedals", "category": "cycling"}],
    ["places", "p1", {"title": "bicycle repair", "category": "cycling", "lat": 48.07, "lon": 11.0}],
]

parser = argparse.ArgumentParser(description="One device against a live endpoint.")
parser.add_argument("url")
parser.add_argument("user")
parser.add_argument("--events", type=Path)
parser.add_argument("--state", default="device.db")
options = parser.parse_args()
events = json.loads(options.events.read_text()) if options.events else EVENTS

endpoint = Endpoint(options.url, options.user, os.environ["DECOCDR_TOKEN"])
with Device(options.state, endpoint) as device:
    device.record_all(Event(*event) for event in events)
    device.recommend(k=100)
    device.adapt()
    for item in device.rerank()[:10]:
        reasons = ", ".join(f"{r.domain}/{r.item_id}" for r in device.explain(item.item_id))
        print(f"{item.item_id}\t{item.score:.6f}\twas {item.cloud_rank}\t{reasons}")
    print("reported" if device.report() else "no report", f"with ε = {device.budget:g} left")
