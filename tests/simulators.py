"""Box2D and MuJoCo cannot be installed everywhere. Outside CI, a test that lacks one is skipped.

A test may meet a simulator in a fixture, a server or a worker, so it is known by the refusal
of the product or of Gymnasium, which names the extra.
"""

import os
import re
from importlib import import_module

import pytest

EXTRAS = {"box2d": "Box2D", "mujoco": "mujoco"}


def is_installed(extra):
    try:
        import_module(EXTRAS[extra])
    except ImportError:
        return False
    return True


def skipped_if_refused(report):
    if report.failed and not os.environ.get("CI"):
        said = report.longreprtext + report.capstdout + report.capstderr
        for extra in EXTRAS:
            if re.search(rf"(flare-notary|gymnasium)\[{extra}]", said) and not is_installed(extra):
                report.outcome = "skipped"
                report.longrepr = (report.fspath, 0, f"needs the extra `{extra}`")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return skipped_if_refused((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return skipped_if_refused((yield))
