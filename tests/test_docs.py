"""The examples in the README and the docs run, and the docs name every option and public name."""

import re
import shlex
import shutil

import pytest

import shoalwork
from shoalwork.cli.main import main
from shoalwork.job.config.parsing import describe_options, flag
from shoalwork.job.config.settings import Settings
from shoalwork.tools.settings import EvaluateSettings, PaletteSettings
from support import ROOT, blobs, command, labels, same_grouping, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("```(sh|python)", page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(client, tmp_path, monkeypatch, page):
    (tmp_path / "jobs").symlink_to(ROOT / "jobs")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(code, names)
        for line in re.findall(r"^(?:\.venv/bin/)?shoalwork (.*)", code.replace("\\\n", ""), re.MULTILINE):
            assert main(shlex.split(line)) == 0, line
    assert list(tmp_path.glob("results/*/summary.json"))


def test_every_option_is_documented():
    text = (ROOT / "docs" / "commands.md").read_text("utf-8")
    options = [option for kind in (Settings, EvaluateSettings, PaletteSettings) for option in describe_options(kind)]
    assert [option.name for option in options if flag(option.name) not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [
        link for link in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")) if not (page.parent / link).exists()
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_anchors_lead_to_headings(page):
    links = re.findall(r"\]\(([^)#]*)#([^)]+)\)", page.read_text("utf-8"))
    assert [(path, name) for path, name in links if name not in anchors_of(page.parent / (path or page.name))] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_public_name_is_documented():
    text = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in shoalwork.__all__ if not re.search(rf"`(sw\.)?{name}\b", text)] == []


def test_the_example_of_a_new_method_works(tmp_path):
    methods = shutil.copytree(ROOT / "lib/shoalwork", tmp_path / "shoalwork") / "job/methods"
    page = (ROOT / "docs/adding-a-method.md").read_text("utf-8")
    (methods / "kcenter.py").write_text(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1])
    listed = (methods / "__init__.py").read_text().replace("import agglomerative,", "import kcenter, agglomerative,")
    (methods / "__init__.py").write_text(listed.replace("kmeans.KMEANS,", "kmeans.KMEANS, kcenter.KCENTER,"))
    rows, truth = blobs(300, 3, 3, seed=1, spread=40)
    table, out = write(tmp_path / "a.parquet", rows), tmp_path / "out"
    done = command("run", table, "--out", out, "--algorithm", "kcenter", "--n-centres", 3, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert same_grouping(labels(shoalwork.load(out)), truth)
