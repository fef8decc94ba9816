"""Every example in the manual runs. A block fenced `data` needs the real data; one fenced `notest` is left out."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    found = re.findall(r"^```(python|sh)( data| notest)?\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    return [(language, tag.strip(), code) for language, tag, code in found if tag != " notest"]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_a_pages_examples_run(page, cli, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    namespace = {"__name__": "__main__"}
    for language, tag, code in blocks(page):
        if tag == "data":
            for file in request.getfixturevalue("real_data").iterdir():
                if not Path(file.name).exists():
                    Path(file.name).symlink_to(file)
        if language == "python":
            Path("block.py").write_text(code, "utf-8")
            namespace = runpy.run_path("block.py", namespace, "__main__")
            continue
        for line in filter(None, (shlex.split(line, True) for line in code.replace("\\\n", " ").splitlines())):
            assert line[0] == "populace"
            result = cli(*line[1:])
            assert result.code == 0, f"{shlex.join(line)}\n{result.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        text = (page.parent / path if path else page).read_text("utf-8")
        headings = [
            re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in re.findall(r"#+ (.*)", text.lower())
        ]
        assert not anchor or anchor in headings, f"{path}#{anchor}"


@pytest.mark.parametrize(("script", "said"), [("towns", "The reward rises with 'log(wage)'"), ("wagepan", "'manuf'")])
def test_an_example_runs(script, said, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"))
    assert said in capsys.readouterr().out
