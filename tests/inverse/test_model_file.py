import contextlib
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import populace


@pytest.fixture(scope="module")
def saved(town, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "town.model"
    town.model.save(path)
    return path


def rewritten(saved, target, change):
    with np.load(saved) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes())
    change(header["fields"], arrays)
    with target.open("wb") as file:
        np.savez(file, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    return target


def test_a_saved_model_says_and_predicts_the_same(town, saved):
    loaded, bonus = populace.load_model(saved), "0.4 * (state == 3)"
    assert loaded.to_dict() == town.model.to_dict() and str(loaded) == str(town.model)
    assert loaded.predict(bonus=bonus).to_dict() == town.model.predict(bonus=bonus).to_dict()
    assert all(name.endswith(".npy") for name in zipfile.ZipFile(saved).namelist())


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255), st.booleans())
def test_a_damaged_file_is_refused_or_unharmed(town, saved, where, byte, cut):
    data = bytearray(saved.read_bytes())
    position = int(where * len(data))
    data[position:] = b"" if cut else bytes([byte]) + data[position + 1 :]
    saved.with_name("damaged").write_bytes(data)
    with contextlib.suppress(populace.DataError):
        loaded = populace.load_model(saved.with_name("damaged"))
        assert loaded.coefficients == town.model.coefficients
        np.testing.assert_array_equal(loaded.covariances, town.model.covariances)


def test_nothing_in_a_file_is_run(saved, tmp_path):
    marker, script = tmp_path / "ran", tmp_path / "game.py"
    script.write_text(f"open({str(marker)!r}, 'w')")
    source = {"name": f"{script}:game", "parameters": {}}
    model = populace.load_model(rewritten(saved, tmp_path / "a", lambda fields, _: fields.update(game_source=source)))
    with pytest.raises(populace.InputError, match="--game"):
        model.predict(parameters={"size": 1})
    code = f"open({str(marker)!r}, 'w')"
    with pytest.raises(populace.FormulaError):
        populace.load_model(
            rewritten(saved, tmp_path / "b", lambda f, _: f["rewards"][0]["terms"][0].update(text=code))
        )
    assert not marker.exists()


def test_indices_out_of_range_are_refused(saved, tmp_path):
    path = rewritten(saved, tmp_path / "a", lambda _, arrays: arrays.update({"array/place_of": np.arange(5) + 1}))
    with pytest.raises(populace.DataError, match="damaged"):
        populace.load_model(path)
