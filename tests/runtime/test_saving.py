import errno

import numpy as np
import pytest

from populace.errors import DataError, InputError
from populace.runtime import saving
from populace.runtime.display import Table, as_text, plain


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure, raised):
    path = tmp_path / "kept"
    path.write_text("old")
    with pytest.raises(raised), saving.replacing(path) as scratch:
        scratch.write_text("half")
        raise failure
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_archives_of_another_kind_version_or_size_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "saved"
    saving.save_archive(path, "thing", {"a": 1}, {"zeros": np.zeros(1000)})
    assert saving.load_archive(path, "thing", lambda fields, arrays: (fields, arrays["zeros"].size)) == ({"a": 1}, 1000)
    with pytest.raises(DataError, match="not a 'model'"):
        saving.load_archive(path, "model", dict)
    monkeypatch.setattr(saving, "FORMAT_VERSION", 0)
    with pytest.raises(DataError, match="Upgrade"):
        saving.load_archive(path, "thing", dict)
    monkeypatch.setattr(saving, "MAX_ARCHIVE_BYTES", 100)
    with pytest.raises(DataError, match="limit"):
        saving.load_archive(path, "thing", dict)


def test_results_are_strict_json_and_labels_cannot_steer_a_terminal():
    assert plain({1: (np.float64("nan"), np.array([1.0, np.inf]))}) == {"1": [None, [1.0, None]]}
    assert as_text(Table(["state"], [["\x1b[2Jx"]])).endswith("\\x1b[2Jx")
