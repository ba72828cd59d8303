"""How a route gets the installation's resources."""

from typing import Annotated

from fastapi import Depends, Request

from flare.app.resources import Resources


async def _resources(request: Request) -> Resources:
    resources: Resources = request.app.state.resources
    return resources


Shared = Annotated[Resources, Depends(_resources)]
