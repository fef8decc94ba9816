"""The most that a panel may hold. Each is far above real use, and is there to catch a column named by mistake."""

MAX_LABELS = {"state": 100_000, "action": 10_000, "time": 100_000, "market": 100_000, "type": 1_000}
MAX_BINS = 10_000
MAX_COVARIATE_CELLS = 2**27
