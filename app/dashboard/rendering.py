"""The templates. Every value is escaped, and none is ever marked safe."""

from datetime import datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from flare.app.dashboard import plots, wording
from flare.formats.profile import Profile

PREFIX = "/dashboard"


def _when(time: datetime) -> str:
    return f"{time.day} {time:%b %Y, %H:%M} UTC"


_templates = Environment(
    loader=PackageLoader(__package__ or ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"base": PREFIX, "plots": plots, "wording": wording}
_templates.filters |= {
    "when": _when,
    "percent": "{:z.0%}".format,
    "likeness": lambda score: f"{max(score, 0):z.0%}",
    "thousands": "{:,}".format,
    "label": wording.label,
    "profile": lambda stored: str(Profile.model_validate(stored)),
}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)
