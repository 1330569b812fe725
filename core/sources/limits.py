"""How much input is accepted. docs/input.md states each of these."""

MB = 1024 * 1024

LINE_BYTES = 16 * MB
BODY_BYTES = 32 * MB
"""This limits a post, before and after decompression, a JSON document that spans lines, and a pulled reply."""
BODY_LINES = 1_000_000
JSON_VALUES, JSON_CONTAINERS = 3_000_000, 1_000_000
"""These limit one JSON document, counted by commas and brackets. Each takes far more memory than its two bytes."""
WHOLE_VALUES, WHOLE_CONTAINERS = 1_000_000, 400_000
"""These limit what is parsed at once: a line, an item of a large array, or a pulled reply."""
PROTOBUF_ITEMS = 200_000
"""This limits the spans, logs, metrics and data points in one OTLP export, and the objects in any one of them."""
PROTOBUF_AS_JSON_BYTES = 2 * BODY_BYTES
JSON_DEPTH = 254
"""orjson cannot write anything deeper."""
ARCHIVE_LAYERS = 4
"""A gzipped log in a `.tar.gz` is packed in three layers."""

AHEAD_S = 3600
LABEL_CHARS = 256
OPEN_LABELS = 64
"""One batch may bring this many label names that the catalog does not declare."""
QUOTED_CHARS = 4096
"""This much of a rejected line or value is masked. It is cut shorter afterwards."""

PATTERN_S = 0.1
"""A catalog's regular expression may take this long on one value."""
PATTERN_BATCH_S = 2.0
"""It may spend this long on the slow values of a whole batch."""
