"""MetaCDR, the re-ranker on the device. Every tensor's first axis is the device, and no
operation mixes along it, so a cohort gives each device what it would get alone."""
