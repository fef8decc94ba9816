"""What each estimator of a free-form reward returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from populace.inverse.free_form.figures import Counts
from populace.inverse.rewards import Reward
from populace.inverse.setting import Setting


@dataclass(frozen=True, eq=False)
class Learned:
    """`log_policy` covers the periods with choices. `details`, `notes` and `fields` go to the `Model`."""

    reward: Reward
    setting: Setting
    log_policy: Counts
    converged: bool = True
    details: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    fields: Mapping[str, Any] = field(default_factory=dict)
