import os
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx


def test_wheel_migrates_and_serves_its_pages_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}

    def python(*words):
        return subprocess.check_output([sys.executable, *words], text=True, **outside)

    assert python("-c", "import app; print(app.__file__)").startswith(str(tmp_path))
    assert "pong-12" in python("-m", "flare.cli", "pool", "list", "--env", "Pong", "--json")
    serve = [sys.executable, "-m", "flare.cli", "serve", "--data", "data", "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, **outside) as server:
        try:
            with httpx.Client(
                base_url=server.stdout.readline().split()[-1], trust_env=False
            ) as http:
                assert "Sign in" in http.get("/", follow_redirects=True).text
                assert http.get("/dashboard/static/htmx.min.js").is_success
        finally:
            server.terminate()
