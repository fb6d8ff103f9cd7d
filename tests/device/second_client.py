"""docs/device-protocol.md in plain Python, sharing no code with the product's client."""

import base64
import bisect
import math
import struct
import unicodedata
import zlib
from collections import Counter

ALONE = ("CJK UNIFIED IDEOGRAPH", "HIRAGANA LETTER", "KATAKANA LETTER")


def crc32(text):
    return zlib.crc32(text.encode())


def mix(value, salt):
    z = (value + (salt + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def words(text):
    spaced = ""
    for letter in text.lower():
        if unicodedata.name(letter, "").startswith(ALONE):
            spaced += f" {letter} "
        else:
            kind = unicodedata.category(letter)
            spaced += letter if kind[0] in "LM" or kind in ("Nd", "Pc") else " "
    return spaced.split()[:256]


def number(text):
    try:
        return float(text) if math.isfinite(float(text)) else None
    except (TypeError, ValueError):
        return None


def pack(attributes, space, word_weights):
    def named(kind):
        return [name for name, own in space["kinds"].items() if own == kind]

    views, packed = space["views"], b""
    if views["text"]:
        text = " ".join(attributes.get(name) or "" for name in named("text"))
        buckets = {crc32(word) % 32768 for word in words(text)}
        for bucket in sorted(buckets, key=lambda b: (-word_weights[b], b))[:40]:
            packed += struct.pack("<HB", bucket, word_weights[bucket])
        packed = packed.ljust(120, b"\0")

    facts = [0.0] * views["facts"]
    for j in range(len(facts)):
        for name in named("category"):
            if value := attributes.get(name):
                facts[j] += -1 if mix(crc32(f"{name}={value.strip().lower()}"), j) >> 63 else 1
        for name, q in space["quantiles"].items():
            if (x := number(attributes.get(name))) is not None:
                i = bisect.bisect_right(q, x) - 1
                rank = 0 if i < 0 else 1 if i == 16 else (i + (x - q[i]) / (q[i + 1] - q[i])) / 16
                phase = 7 * (mix(crc32(name), j) >> 11) / 2**53
                facts[j] += math.cos(rank * 8 * j / (len(facts) - 1) + phase)
    largest = max([1e-9, *map(abs, facts)])
    packed += struct.pack(f"{len(facts)}b", *(round(f * (127 / largest)) for f in facts))

    if views["place"]:
        lat, lon = (number(attributes.get(named(kind)[0])) for kind in ("lat", "lon"))
        place = [0, 0, 0, 0]
        if lat is not None and lon is not None:
            a, b = math.radians(lat), math.radians(lon)
            point = math.cos(a) * math.cos(b), math.cos(a) * math.sin(b), math.sin(a)
            place = [*(6371 * p - c for p, c in zip(point, space["centre"], strict=True)), 1]
        packed += struct.pack("<4f", *place)

    if size := views.get("aligned", 0):
        version, _, value = (attributes.get(named("aligned")[0]) or "").partition(":")
        try:
            vector = base64.b64decode(value, validate=True)
        except ValueError:
            vector = b""
        packed += vector if (version, len(vector)) == ("v1", size) else bytes(size)
    return packed


def dense(packed, views):
    def unit(values):
        return [value / (math.hypot(*values) or 1) for value in values]

    vector = [0.0] * views["text"]
    if views["text"]:
        buckets, weights = zip(*struct.iter_unpack("<HB", packed[:120]), strict=True)
        for bucket, weight in zip(buckets, unit(weights), strict=True):
            vector[bucket % views["text"]] += weight if bucket < 16384 else -weight
        packed = packed[120:]
    facts = struct.unpack_from(f"{views['facts']}b", packed)
    place = struct.unpack_from(f"<{views['place']}f", packed, len(facts))
    aligned = struct.unpack_from(f"{views.get('aligned', 0)}b", packed, len(facts) + 4 * len(place))
    return [*vector, *unit(facts), *place, *unit(aligned)]


def graph_inputs(events, slate, trust, target, manifest):
    """`events` have `packed`; `slate` holds each item's features. Lists are padded for `adapt`."""
    sizes, views, entries = manifest["sizes"], manifest["space"]["views"], {}
    for event in events:
        entry = entries.setdefault((event["domain"], event["item_id"]), event | {"uses": 0})
        entry["uses"] += event["positive"]
        entry["time"] = max(entry["time"], event["time"])

    def chosen(in_target, taken, limit):
        own = [
            e
            for e in entries.values()
            if any(e["packed"]) and (e["domain"] == target, e["uses"] > 0) == (in_target, taken)
        ]
        own.sort(key=lambda e: (e["time"], e["uses"], crc32(e["item_id"])), reverse=True)
        turns = Counter()
        for entry in own:
            entry["turn"] = turns[entry["domain"]]
            turns[entry["domain"]] += 1
        for entry in own:
            entry["gate"] = min(sorted(turns).index(entry["domain"]), sizes["domains"] - 1)
        return sorted(own, key=lambda e: (e["turn"], e["domain"]))[:limit]

    inputs = {}
    for side in ("local", "target"):
        own = chosen(side == "target", True, sizes[f"{side}_events"])
        times, padding = [e["time"] for e in own], sizes[f"{side}_events"] - len(own)
        span = max(times, default=0) - min(times, default=0)
        blank = [0] * sum(views.values())
        inputs[f"{side}_content"] = [dense(e["packed"], views) for e in own] + [blank] * padding
        inputs[f"{side}_counts"] = [e["uses"] for e in own] + [0] * padding
        inputs[f"{side}_ages"] = [(max(times) - t) / (span or 1) for t in times] + [0] * padding
        inputs[f"{side}_domains"] = [e["gate"] for e in own] + [0] * padding

    head = struct.Struct(f"<f{manifest['statistics']}e")
    inputs["slate_scores"] = [head.unpack_from(item)[0] for item in slate]
    inputs["slate_statistics"] = [head.unpack_from(item)[1:] for item in slate]
    inputs["slate_content"] = content = [dense(item[head.size :], views) for item in slate]
    count = sizes["negatives"]
    negatives = [dense(e["packed"], views) for e in chosen(True, False, count)]
    negatives += [content[i * len(slate) // count] for i in range(len(negatives), count)]
    return inputs | {"negatives": negatives, "state": [0] * sizes["state"], "trust": trust}
