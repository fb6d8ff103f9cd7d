"""Where the tests depart from the text of the pages. All else is run as written."""

# Whole blocks that are not run, by page and opening.
BLOCKS = {
    ("clusters.md", "ray job submit"): "needs a bucket; tests/distributed submits these jobs",
    ("clusters.md", "pip install boto3"): "launches machines on AWS",
    ("data.md", "decocdr: "): "an error message",
    ("deployment.md", "serve deploy"): "needs a cluster; tests/serving builds this config",
    ("deployment.md", "export DECOCDR_RUN"): "takes Serve's fixed ports, and never returns",
    ("device-protocol.md", "crc32(text)"): "pseudocode; tests/device has a client that follows it",
    ("method.md", "logs ─"): "a diagram",
    ("operating.md", "PUT /v1/items"): "a request in outline",
}

# Commands that are not run in any block, by their opening.
COMMANDS = {
    "make ": "installs packages, or runs these tests",
    ". .venv/bin/activate": "the tests have their own environment",
    "pip install ": "needs a package index; tests/test_packaging.py builds the wheel",
    "python benchmarks/": "takes minutes",
    "ray job submit ": "needs a cluster with the Jobs API",
}

# Patterns that stand for the reader's own values.
PLACEHOLDERS = {
    r"\bRUN\b": "runs/first",
    r"\bDOMAIN\b": "shop",
    r"\bCUT\b": "time",
    r"--events (FILE\.\.\.|LOG)": "--events events.csv",
    r"--items FILE\.\.\.": "--items items.csv",
    r"(jobs/fit\.py) \.\.\.": r"\1 --events events.csv --target shop --out /runs/first",
    r"https://shop\.example": "http://localhost:8000",
    r"\[500, 1000\]": "[5, 10]",  # training steps, in a sweep
}

# Options that are added, to keep a command short or to make it fail where it should.
ADDED = {
    "curl": "--fail --noproxy '*'",
    "decocdr audit": "--epsilons",
    "decocdr evaluate": "--trials 1 --experiments",
    "decocdr experiment": "--trials 1",
    "decocdr fleet": "--devices 3",
    "decocdr sweep": "--points 1 --seeds 1",
}
