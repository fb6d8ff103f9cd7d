"""Limits well above real use. Input past them is refused before it can fill the memory."""

LINE_BYTES = 4 << 20
TITLE_LINES = 100
COLUMNS = 1000
NESTING = 32
ID_CHARACTERS = 512  # as in a recall request
DOMAINS = 1000
USER_EVENTS = 10_000_000
