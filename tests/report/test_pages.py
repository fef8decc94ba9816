import html
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import populace
from populace import InputError
from populace.report import plot, plots, write_page

LABELS = ["$\\alpha_$ \u6771\u4eac", "<script>document.title='run'</script><img src=x>"]
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)

# Pages allow no scripts, so this one opens them in frames and looks in from outside.
INSPECTOR = """<body><script>
const look = frame => {
  const page = frame.contentDocument, charts = [...page.querySelectorAll("svg")], faults = [];
  for (const chart of charts) {
    const edge = chart.getBoundingClientRect(), texts = [...chart.querySelectorAll("text")];
    const boxes = texts.map(text => text.getBoundingClientRect());
    boxes.forEach((a, i) => {
      if (a.left < edge.left - 3 || a.right > edge.right + 3) faults.push("cut off: " + texts[i].textContent);
      boxes.slice(0, i).forEach((b, j) => {
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (across > 2 && down > 2) faults.push("overlap: " + texts[i].textContent + ", " + texts[j].textContent);
      });
    });
  }
  return {
    name: frame.name, title: page.title, faults, charts: charts.length, text: page.body.innerText,
    foreign: page.querySelectorAll("script, img, a, iframe").length, height: page.body.scrollHeight,
    spill: page.documentElement.scrollWidth - frame.clientWidth,
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
  };
};
onload = () => { document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(look)); };
</script>"""


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    states = (np.cumsum(random.random((400, 5)) < 0.2, axis=1) + (random.random((400, 1)) < 0.3)) % 2
    table = {"agent": np.arange(400).repeat(5), "time": [*range(2001, 2006)] * 400}
    panel = populace.read_panel(table | {"state": [LABELS[state] for state in states.ravel()]})
    return populace.fit(panel, "C(state) + move + time")


@pytest.fixture(scope="module")
def results(model):
    return {
        "fit": model.to_dict(),
        "predict": model.predict(bonus=f"0.2 * (state == {LABELS[0]!r})").report_data(),
        "solve": populace.solve(populace.load_game("virus"), temperature=1).to_dict() | {"states": LABELS},
    }


def widened(result, states=500):
    """A result of two states, stretched to many."""
    factors = np.random.default_rng(0).dirichlet(np.ones(states // 2) * 3).repeat(2)
    labels = [*LABELS, *(f"county number {state}" for state in range(2, states))]

    def stretch(key, value):
        if isinstance(value, dict):
            return {name: stretch(name, item) for name, item in value.items()}
        if value and key == "policy":
            return np.tile(value, (1, states // 2, 1)).tolist()
        if value and (key.endswith(("flow", "_interval", "_range")) or key == "by_state"):
            return (np.tile(value, states // 2) * factors).tolist()
        if key == "coefficients":
            level = {**value[0], "identified": True, "robust": True}
            ends = np.linspace(-1, 1, states)[:, None] + [-0.1, 0, 0.1]
            more = [{"estimate": mid, "interval": [low, high]} for low, mid, high in ends.tolist()]
            return value + [level | extra | {"term": f"C(place)[{x}]"} for x, extra in zip(labels, more, strict=True)]
        return labels if key == "states" else value

    return stretch("", result)


def text_of(path):
    return html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", "", path.read_text(encoding="utf-8"), flags=re.S))


def test_a_fit_page_starts_with_the_finding_and_holds_the_figures(model, tmp_path):
    model.report(tmp_path / "page.html", command="populace fit 'a <b>.csv'")
    text = text_of(tmp_path / "page.html")
    order = [
        model.finding, f"{model.coefficient('move').estimate:.4g}", "What could not be learned",
        model.coefficient("time").note, "The observed and the predicted crowd", "The held-out check",
        "populace fit 'a <b>.csv'",
    ]  # fmt: skip
    assert [text.index(part) for part in order] == sorted(text.index(part) for part in order)


def test_a_term_that_is_not_robust_shows_its_range_and_not_its_estimate(results, tmp_path):
    term = {"term": "x", "estimate": 0.4321, "std_error": 0.01, "identified": True, "robust": False, "note": "it flips"}
    term |= {"range": [-0.25, 0.75], "interval": [0.41, 0.45]}
    write_page("fit", results["fit"] | {"coefficients": [term], "checks": []}, tmp_path / "page.html")
    text = text_of(tmp_path / "page.html")
    assert "-0.25 to 0.75" in text and "0.432" not in text


def test_a_what_if_says_at_once_how_sure_it_is(results, tmp_path):
    forecast = results["predict"]
    for bounds, said in (((0.01, 0.25), "is 1 to 25 percentage points"), ((-0.01, 0.25), "includes zero")):
        interval = [np.full_like(forecast["flow"], bound).tolist() for bound in bounds]
        write_page("predict", forecast | {"change_interval": interval}, tmp_path / "page.html")
        assert said in text_of(tmp_path / "page.html").partition("The what-if")[0]


def test_plots_draw_the_results_own_numbers(model, results):
    lines = model.plot("crowd").axes[1].lines
    for line, name in zip(lines, ("observed_flow", "predicted_flow"), strict=True):
        np.testing.assert_array_equal(line.get_ydata(), np.array(results["fit"][name])[:5, 1])
    forecast = results["predict"]
    effects = 100 * (np.array(forecast["flow"][-1]) - forecast["baseline_flow"][-1])
    np.testing.assert_allclose(plot("predict", forecast, "change").axes[0].lines[-1].get_xdata(), sorted(effects)[::-1])
    assert list(plots("solve", results["solve"])) == ["crowd", "policy", "search"]
    assert model.plot()._repr_html_().startswith("<svg")
    with pytest.raises(InputError, match=r"no plot 'map'.*'held-out'"):
        model.plot("map")


def test_a_run_that_did_not_converge_does_not_look_like_an_answer(results, tmp_path):
    write_page("solve", results["solve"] | {"converged": False}, tmp_path / "page.html")
    assert re.search(
        r'id="finding">\s*<p class="caution">The search did not', (tmp_path / "page.html").read_text("utf-8")
    )


def test_an_interrupted_page_leaves_the_old_one(results, tmp_path, monkeypatch):
    def interrupt(_descriptor):
        raise KeyboardInterrupt

    (tmp_path / "page.html").write_text("old")
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_page("solve", results["solve"], tmp_path / "page.html")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"page.html": "old"}


def test_the_commands_write_pages_and_overwrite_nothing_else(model, cli, tmp_path, monkeypatch):
    model.save(tmp_path / "a.model")
    arguments = ["predict", str(tmp_path / "a.model"), "--report", str(tmp_path / "page.html")]
    monkeypatch.setattr(sys, "argv", ["populace", *arguments])
    assert cli(*arguments).code == 0
    text = text_of(tmp_path / "page.html")
    assert "With no change" in text and model.finding in text and "populace predict" in text
    refused = cli(*arguments[:-1], tmp_path / "a.model")
    assert (refused.code, populace.load_model(tmp_path / "a.model").finding) == (2, model.finding)
    assert cli("solve", "virus", "--report", tmp_path / "absent" / "page.html").code == 2


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome on the PATH")
def test_pages_in_a_browser_with_two_states_and_with_500(results, tmp_path):
    frames = ""
    for kind, result in results.items():
        for name, shown in {kind: result, f"{kind}-500": widened(result)}.items():
            write_page(kind, shown, tmp_path / f"{name}.html", command=f"populace {kind} {LABELS[1]}")
            frames += "".join(f'<iframe name="{name}" src="{name}.html" width="{w}"></iframe>' for w in (380, 1000))
    (tmp_path / "inspector.html").write_text(INSPECTOR + frames)
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", f"--user-data-dir={tmp_path / 'profile'}"]
    run = subprocess.run([BROWSER, *options, (tmp_path / "inspector.html").as_uri()], capture_output=True, timeout=180)
    pages = json.loads(html.unescape(re.search(r"<body>(.*)</body>", run.stdout.decode(), re.S)[1]))
    assert len(pages) == 12
    for page in pages:
        assert (page["name"], page["foreign"], page["fetched"], page["faults"]) == (page["name"], 0, 0, [])
        assert page["title"] != "run" and LABELS[1] in page["text"]
        assert page["charts"] >= 3 and page["spill"] <= 0 and page["height"] < 12_000
