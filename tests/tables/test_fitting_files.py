"""Untidy files through the whole command."""

import numpy as np
import polars as pl


def test_untidy_files_give_the_clean_files_coefficients(cli, tmp_path):
    random = np.random.default_rng(0)
    panel = pl.DataFrame({
        "agent": np.arange(300).repeat(3), "time": [2001, 2002, 2003] * 300, "state": random.choice([5, 15, 25], 900),
        "keen": random.integers(2, size=300).repeat(3),
    })  # fmt: skip
    pay = pl.DataFrame({"state": [5, 15, 25], "pay": [1.5, 1200.25, 30.0]})
    panel.write_csv(tmp_path / "panel.csv")
    pay.write_csv(tmp_path / "pay.csv")
    measured = panel.with_columns(pl.col("state") + random.uniform(-4, 4, 900)).reverse()
    for name, table in {"measured.csv": measured, "Pay 2.csv": pay}.items():
        text = table.rename(lambda column: f" {column.title()}").write_csv(separator=";", decimal_comma=True)
        (tmp_path / name).write_text(f"\ufeffA title\n\n{text}\n", encoding="utf-8")

    def fit(file, covariates, *more):
        options = ["--reward", "log(pay) + move + move * keen", "--covariates", tmp_path / covariates, "--no-checks"]
        run = cli("fit", tmp_path / file, *options, *more, "--json")
        assert run.code == 0, run.err
        return run.json["coefficients"]

    clean = fit("panel.csv", "pay.csv")
    assert all(term["identified"] for term in clean)
    assert fit("measured.csv", "Pay 2.csv", "--bins", "0,10,20,30") == clean
