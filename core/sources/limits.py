"""How much input is accepted. docs/input.md states each of these."""

MB = 1024 * 1024

LINE_BYTES = 16 * MB
BODY_BYTES = 32 * MB
"""A post, before and after decompression; also one JSON document that spans lines, and a pulled reply."""
BODY_LINES = 1_000_000
JSON_VALUES, JSON_CONTAINERS = 3_000_000, 1_000_000
"""In one JSON document, by its commas and brackets: each costs far more memory than its two bytes."""
WHOLE_VALUES, WHOLE_CONTAINERS = 1_000_000, 400_000
"""In what is parsed at once: a line, an item of a large array, or a pulled reply."""
PROTOBUF_ITEMS = 200_000
"""Spans, logs, metrics and data points in one OTLP export; also the objects in any one of them."""
PROTOBUF_AS_JSON_BYTES = 2 * BODY_BYTES
JSON_DEPTH = 254
"""The deepest that orjson writes."""

AHEAD_S = 3600
LABEL_CHARS = 256
OPEN_LABELS = 64
"""Label names in one batch that the catalog does not declare."""
QUOTED_CHARS = 4096
"""Of a rejected line or value, before it is masked and then cut shorter."""

PATTERN_S = 0.1
"""For a catalog's regular expression on one value."""
PATTERN_BATCH_S = 2.0
"""For one such expression on a whole batch."""
