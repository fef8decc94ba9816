import numpy as np
import pytest

from populace.learning.pytrees import digest
from populace.learning.rounds import KIND, Course, run_rounds
from populace.runtime.saving import save_archive


@pytest.mark.parametrize(("revision", "total"), [(0, 102), (1, 5)])
def test_a_checkpoint_with_no_revision_resumes_unless_the_loop_has_changed(tmp_path, revision, total):
    file = tmp_path / "checkpoint"
    save_archive(file, KIND, {"identity": digest("", 0, "Counting", 5), "done": 3}, {"0": np.array([100])})
    options = {"title": "Counting", "policies": list, "revision": revision}
    for _ in range(2):
        assert run_rounds(np.array([0]), lambda count, _: count + 1, 5, Course(checkpoint=file), **options) == total
