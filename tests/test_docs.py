"""Every command in the docs exists with its options, and the quick ones run as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from app.settings import load_settings
from flare.cli.main import app
from scripts.write_surface import commands
from worker.embedded import serving

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
KNOWN = set(commands(typer.main.get_command(app), "flare"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_exists(page):
    text = page.read_text().replace("\\\n", " ")
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    for code in [*blocks, *(" ".join(span.split()) for span in spans)]:
        for line in re.findall(r"(?:^|[(;] *|^ +)(flare [a-z][^\n|;#()]*)", code, re.MULTILINE):
            words = line.rstrip("\\").split()
            command = max(
                (" ".join(words[:n]) for n in (1, 2, 3)),
                key=lambda c: (c in KNOWN and "--" not in c, len(c)),
            )
            assert command != "flare", line
            options = {word.split("=")[0] for word in words if word.startswith("--")} - {
                "--help",
                "--",
            }
            assert {f"{command} {option}" for option in options} <= KNOWN, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        slugs = [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]
        assert not anchor or anchor in slugs, f"{file}#{anchor}"


def script(page, *headings):
    """The code under these headings, as one shell script."""
    text, parts = (ROOT / "docs" / page).read_text(), []
    for heading in headings:
        section = re.split(r"\n##+ ", text.partition(f"# {heading}\n")[2])[0]
        blocks = re.findall(r"```(sh|python)\n(.*?)```", section, re.DOTALL)
        assert blocks, heading
        parts += [
            code if kind == "sh" else f"python - <<'END'\n{code}END\n" for kind, code in blocks
        ]
    return "".join(parts)


def test_the_owners_walk_throughs_run_as_written(tmp_path, program):
    for name in ("jq", "curl", "openssl"):
        program(name, f"install {name}")
    steps = script(
        "service.md",
        "Keys",
        "From a policy to a verdict",
        "By command line",
        "By Python",
        "By curl",
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with serving(load_settings(tmp_path / "flare-data")) as service:
        run = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", steps.replace("http://127.0.0.1:8000", service.url)],
            cwd=tmp_path,
            env=os.environ | {"PATH": path, "FLARE_SERVER": service.url, "NO_PROXY": "127.0.0.1"},
            capture_output=True,
            text=True,
            check=False,
        )
    assert run.returncode == 0, run.stderr
    assert len(re.findall(r"(?i)(?<![\w])match\b", run.stdout)) >= 3, run.stdout
