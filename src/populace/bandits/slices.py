"""Long work is a generator that pauses often, so that it can be spread over many rounds."""

from collections.abc import Generator
from typing import TypeVar

Built = TypeVar("Built")

Slices = Generator[int, None, Built]
"""At each pause it yields what it just did, in units of about one row through a network."""
