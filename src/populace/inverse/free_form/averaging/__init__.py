"""The default for a reward with no formula: simple and rich rewards, weighed by their evidence."""
