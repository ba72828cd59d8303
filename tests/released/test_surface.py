import subprocess
import sys

from scripts.write_surface import SURFACE_FILE, surface


def test_nothing_public_is_removed_and_nothing_is_added_unlisted():
    promised, offered = set(SURFACE_FILE.read_text().splitlines()), surface()
    assert not promised - offered, "programs may rely on these"
    assert not offered - promised, "run `python -m scripts.write_surface`, or keep these internal"


def test_help_answers_without_torch():
    watch = (
        "import atexit, sys; atexit.register(lambda: print({'torch', 'scipy'} & {*sys.modules}))"
    )
    code = f"{watch}; from flare.cli.main import main; main()"
    shown = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True)
    assert "compare" in shown
    assert shown.endswith("set()\n")
