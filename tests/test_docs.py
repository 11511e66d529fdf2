"""The manual's commands and examples."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from conftest import ROOT

from coilwarden.assets.tags import Tags
from coilwarden.captures.labels import CaptureLabels
from coilwarden.checks.rules import read_rules
from coilwarden.cli.main import app
from coilwarden.incidents.allow import read_allowances
from coilwarden.incidents.kinds import KINDS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for own, text in found if own == language]


def shell(script, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def workplace(tmp_path_factory, demo, plant):
    """What the demo leaves, and the files that the pages speak of as the reader's own."""
    folder = shutil.copytree(demo, tmp_path_factory.mktemp("docs") / "work")
    for own, name in {
        "normal.pcap": "last-week.pcap",
        "attacks.pcap": "today.pcap",
        "attacks-labels.csv": "attacks.csv",
        "baseline.model": "plant.model",
    }.items():
        shutil.copy(folder / "coilwarden-demo" / f"simulated-{own}", folder / name)
    log = folder / "coilwarden-demo" / "simulated-training.csv"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:6000]))  # the tutorial trains on it five times
    table = plant[:3000].rename({"label": "state", "time": "timestamp"})
    table.with_columns(table["state"].replace("Normal", "running")).write_csv(folder / "plant.csv")
    return folder


def test_the_demo_shows_its_steps_and_soon_its_incidents(demo):
    opening, first_incident, _ = (demo / "printed").read_text().partition("\nHIGH ")
    assert first_incident
    assert len(opening.splitlines()) < 40
    assert re.findall(r"^\[(\d)/4\]", opening, re.MULTILINE) == ["1", "2", "3", "4"]
    found, attacks = map(int, re.search(r"classifier found (\d+) of the (\d+)", opening).groups())
    assert found > 0.9 * attacks


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.stem)
def test_the_commands_run(page, workplace, tmp_path):
    folder = shutil.copytree(workplace, tmp_path / "work")
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    shell("".join(blocks(page, "sh")).replace("coilwarden demo\n", ""), folder)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} != before


def test_every_option_in_an_example_exists_and_every_option_is_in_the_manual():
    commands = typer.main.get_command(app).commands
    flags = {name: {flag for option in command.params for flag in option.opts} for name, command in commands.items()}
    for text in (text for page in PAGES for language in ("", "sh") for text in blocks(page, language)):
        for name, rest in re.findall(r"(?:^|\| )coilwarden (\w+)(.*)", text.replace("\\\n", ""), re.MULTILINE):
            assert {word for word in shlex.split(rest, comments=True) if re.match("--?[a-z]", word)} <= flags[name]
    named = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", "".join(page.read_text() for page in PAGES)))
    for command in commands.values():
        assert not [each.opts for each in command.params if each.opts[0][0] == "-" and not named & set(each.opts)]


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists()
            if anchor:
                titles = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], page


def test_every_finding_is_explained():
    text = "".join(
        (ROOT / "docs" / name).read_text()
        for name in ("incidents.md", "baselines.md", "identity.md", "captures.md", "sensor.md")
    )
    assert [kind for kind in KINDS if f"`{kind}`" not in text] == []


def test_the_example_files_are_read(tmp_path):
    def example(page, language):
        (tmp_path / page).write_text(blocks(ROOT / "docs" / f"{page}.md", language)[0])
        return tmp_path / page

    assert "Saturday" in read_allowances(example("incidents", "toml"))[0].reason
    assert len(read_rules(example("rules", "toml"))) == 3
    assert [tag.high for tag in Tags.read(example("baselines", "csv")).points.values()] == [9.5]
    assert CaptureLabels(example("captures", "csv")).names == ["Normal", "Recon"]


def test_the_python_examples_run(workplace):
    script = "\n".join(blocks(ROOT / "docs" / "python.md", "python"))
    output = subprocess.check_output([sys.executable, "-c", script], cwd=workplace, text=True)
    assert all(part in output for part in ("(usually", "never a master before", "'smote': {0: "))
