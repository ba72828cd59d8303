"""Run `python -m benchmarks.service NAME...` on an idle machine. Prints JSON lines."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.service import crowd, jobs, rows, upload
from scripts.servers import running_servers

_BENCHMARKS = {"jobs": jobs, "rows": rows, "upload": upload, "crowd": crowd}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="+", choices=_BENCHMARKS)
names = parser.parse_args().names
with running_servers() as servers:
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for record in _BENCHMARKS[name].measure(servers, Path(folder)):
                print(json.dumps(record), flush=True)
