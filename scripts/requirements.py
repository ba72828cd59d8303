"""Print the project's requirements without torch, for an installation that runs no job."""

import re
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    print("\n".join(line for line in project["dependencies"] if not re.match(r"torch\b", line)))
