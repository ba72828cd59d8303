from tests.app.harness import *  # noqa: F403
