"""The examples in the README and the docs run, and the docs name every option and public name."""

import re
import shlex
import shutil

import pandas as pd
import pytest

import shoalwork
from shoalwork.cli.main import main
from shoalwork.job.config.parsing import describe_options, flag
from shoalwork.job.config.settings import Settings
from shoalwork.tools.settings import DiffSettings, EvaluateSettings, ExportSettings, PaletteSettings
from support import ROOT, blobs, command, public_data, same_grouping, write

MONTHLY_CYCLE = "## Keep segments from month to month"  # its data does not ship
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("```(sh|python)", page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(client, tmp_path, monkeypatch, page):
    run_examples(page.read_text("utf-8").partition(MONTHLY_CYCLE)[0], tmp_path, monkeypatch)


def test_the_monthly_cycle_of_the_guide_runs(client, tmp_path, monkeypatch):
    (tmp_path / "invoices").symlink_to(public_data("online_retail"))
    run_examples((ROOT / "docs/guide.md").read_text("utf-8").split(MONTHLY_CYCLE)[1], tmp_path, monkeypatch)
    assert "Champions" in set(shoalwork.load("results/november").clusters.name)


def run_examples(text, tmp_path, monkeypatch):
    (tmp_path / "jobs").symlink_to(ROOT / "jobs")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        for line in re.findall(r"^(?:\.venv/bin/)?shoalwork (.*)", code.replace("\\\n", ""), re.MULTILINE):
            assert main(shlex.split(line)) == 0, line
    assert list(tmp_path.glob("results/*/summary.json"))


def test_every_option_is_documented():
    text = (ROOT / "docs" / "commands.md").read_text("utf-8")
    options = [
        option
        for kind in (Settings, DiffSettings, EvaluateSettings, ExportSettings, PaletteSettings)
        for option in describe_options(kind)
    ]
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
    package = shutil.copytree(ROOT / "lib/shoalwork", tmp_path / "shoalwork")
    page = (ROOT / "docs/adding-a-method.md").read_text("utf-8")
    for path, code in re.findall(r"`lib/shoalwork/(\S+)`:\n\n```py\n(.*?)```", page, re.DOTALL):
        (package / path).write_text(code)
    listed = (
        (methods := package / "job/methods/__init__.py").read_text().replace("import agglom", "import bands, agglom")
    )
    methods.write_text(listed.replace("kmeans.KMEANS,", "kmeans.KMEANS, bands.BANDS,"))
    table = write(tmp_path / "a.parquet", rows := blobs(300)[0])
    for words in (["run", table, "--algorithm", "bands", "--n-bands", 3, "--no-report"], ["predict", "run", table]):
        done = command(*words, "--out", words[0], cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        labels = pd.read_parquet(tmp_path / words[0] / "labels")
        assert same_grouping(labels.cluster, rows[:, 0].argsort().argsort() // 100) and labels.cluster_margin.all()
