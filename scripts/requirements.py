"""Print what every image needs: the project's requirements and Box2D, but not torch."""

import re
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["box2d"]
    print("\n".join(line for line in wanted if not re.match(r"torch\b", line)))
