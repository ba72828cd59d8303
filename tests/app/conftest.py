from tests.app.court import *  # noqa: F403
from tests.app.harness import *  # noqa: F403
