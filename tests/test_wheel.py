"""Each distribution is built from its sdist, and installed into an empty environment."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import httpx
import pytest

from flare.cli.commands import CLIENT_PANEL, PANELS
from tests.app.harness import ENV, GOOD, make_key

ROOT = Path(__file__).parents[1]
EVIDENCE = ROOT / "tests/released/v1/evidence/cartpole-keyed-copy"
BUNDLE = EVIDENCE / "bundle.json", "--key", EVIDENCE / "service.pub"


def build_wheel(project, folder):
    def build(target, source):
        words = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder]
        subprocess.run(words, cwd=source, check=True)

    build("sdist", project)
    shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder / "source")
    build("wheel", next((folder / "source").iterdir()))
    return next(folder.glob("*.whl"))


class Installation:
    """Its commands run in a folder that holds a user's own `app` and `core` packages."""

    def __init__(self, project, folder):
        self.wheel, self.bin = build_wheel(project, folder), folder / "venv/bin"
        self.folder = folder / "work"
        for package in ("app", "core"):
            (self.folder / package).mkdir(parents=True)
            (self.folder / package / "__init__.py").write_text("raise SystemExit('the wrong one')")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.bin.parent], check=True)
        self.install(self.wheel)

    def install(self, requirement):
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python", "install", "--quiet"]
        pins = ["--no-compile", "--constraint", ROOT / "constraints.txt"]
        subprocess.run([*pip, *pins, requirement], check=True, **self.place())

    def place(self, **variables):
        return {"cwd": self.folder, "env": os.environ | {"PYTHONPATH": ".", **variables}}

    def run(self, *words, code=0, **variables):
        command = [self.bin / words[0], *words[1:]]
        done = subprocess.run(command, capture_output=True, text=True, **self.place(**variables))
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if code else done.stdout

    def has(self, module):
        code = f"import importlib.util as u; print(bool(u.find_spec({module!r})))"
        return self.run("python", "-c", code).strip() == "True"


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    return Installation(ROOT / "client", tmp_path_factory.mktemp("light"))


def test_the_client_asks_for_nothing_that_the_full_installation_lacks():
    full, client = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "client")
    )
    assert client["version"] == full["version"]
    wanted = {*client["dependencies"], *client["optional-dependencies"]["replay"]}
    assert wanted < set(full["dependencies"])


def test_the_full_wheel_holds_every_file_once_and_only_under_flare(tmp_path):
    with zipfile.ZipFile(build_wheel(ROOT, tmp_path)) as wheel:
        names = [name for name in wheel.namelist() if ".dist-info/" not in name]
    assert len(names) == len(set(names))
    assert {name.partition("/")[0] for name in names} == {"flare"}
    assert {"flare/py.typed", "flare/core/pool/shipped/roster.json"} < set(names)
    for part in ("app", "core", "migrations", "worker"):
        modules = {f"flare/{file.relative_to(ROOT)}" for file in (ROOT / part).rglob("*.py")}
        assert modules < set(names)


def test_the_client_verifies_a_released_bundle_without_numerics(light):
    assert [light.has(name) for name in ("torch", "numpy", "flare.core")] == [False] * 3
    assert "The evidence holds." in light.run("flare", "evidence", "verify", *BUNDLE)


def test_the_client_loads_each_of_its_commands(light):
    code = (
        "import sys, flare.cli.commands as c\nfor n in sys.argv[1:]: print(c.load_command(n).name)"
    )
    names = list(PANELS[CLIENT_PANEL])
    assert light.run("python", "-c", code, *names).split() == names


def test_the_client_uploads_a_file(light, service):
    (light.folder / "mine.safetensors").write_bytes(GOOD)
    words = "suspects", "add", "mine.safetensors", "--env", ENV, "--server", service.url, "--json"
    added = light.run("flare", *words, FLARE_API_KEY=make_key(service.resources).secret)
    assert json.loads(added)["size_bytes"] == len(GOOD)


@pytest.mark.parametrize(
    "words", ["compare a b --env Pong", "serve", "keys list --data d", "pool list --env Pong"]
)
def test_a_heavy_command_says_what_it_needs(light, words):
    assert "needs the full installation" in light.run("flare", *words.split(), code=2)


@pytest.mark.slow
def test_replay_names_its_extra_and_works_with_it(tmp_path):
    client = Installation(ROOT / "client", tmp_path)
    replay = "flare", "evidence", "replay", *BUNDLE, EVIDENCE / "transcript.json"
    assert "pip install './client[replay]'" in client.run(*replay, code=2)
    client.install(f"{client.wheel}[replay]")
    assert "follow from the transcript" in client.run(*replay)


@pytest.mark.slow
def test_the_full_wheel_compares_migrates_and_serves_beside_a_users_packages(tmp_path):
    full, agent = (
        Installation(ROOT, tmp_path),
        ROOT / "benchmarks/agents/CartPole-v1/own-1.safetensors",
    )
    found = full.run("flare", "compare", agent, agent, "--env", "CartPole", "--json")
    assert json.loads(found)["verdict"] == "match"
    refusal = full.run("flare", "inspect", agent, "--env", "LunarLander", code=2)
    assert "flare-notary[box2d]" in refusal

    full.run("flare", "migrate", "--data", "data")
    serve = [full.bin / "flare", "serve", "--data", "data", "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, **full.place()) as server:
        try:
            url = server.stdout.readline().split()[-1]
            with httpx.Client(base_url=url, trust_env=False) as http:
                assert "Sign in" in http.get("/", follow_redirects=True).text
                assert http.get("/dashboard/static/htmx.min.js").is_success
        finally:
            server.terminate()
