"""A manifest: which agents there are, and who derives from whom. See docs/evaluation.md."""

import tomllib
from pathlib import Path, PurePath
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from flare.errors import FlareError


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class AgentEntry(_Section):
    file: str
    """A path, or `shipped:NAME` for an agent of the shipped pool."""
    name: str | None = None
    parent: str | None = None
    kind: str = "derived"
    """How it came from `parent`."""
    copied: bool = False
    """Make each of the game's `copies` from it."""

    @property
    def label(self) -> str:
        return self.name or PurePath(self.file.removeprefix("shipped:")).stem


class GameEntry(_Section):
    env: str
    profile: dict[str, object] = {}
    agents: tuple[AgentEntry, ...] = Field(min_length=1)
    controls: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()
    """Each is attacks joined by `+`, such as `finetune:hard + snap`."""
    bots: bool = False
    """Also try constant, random and untrained suspects against every owner."""
    episodes: int = Field(default=5, ge=1, le=100)

    def ancestors(self, agent: AgentEntry) -> list[str]:
        """From its parent up."""
        parents, line = {entry.label: entry.parent for entry in self.agents}, [agent.label]
        while (parent := parents[line[-1]]) is not None:
            if parent not in parents:
                raise ValueError(f"the parent {parent!r} of {line[-1]!r} is not among the agents")
            if parent in line:
                raise ValueError(f"{parent!r} derives from itself")
            line.append(parent)
        return line[1:]

    @model_validator(mode="after")
    def _has_sound_lineage(self) -> Self:
        labels = [agent.label for agent in self.agents]
        for agent in self.agents:
            if labels.count(agent.label) > 1:
                raise ValueError(f"two agents are called {agent.label!r}; give one a name")
            self.ancestors(agent)
        return self


class Manifest(_Section):
    games: tuple[GameEntry, ...] = Field(min_length=1)


def read_manifest(path: Path) -> Manifest:
    try:
        return Manifest.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FlareError(f"{path} is not a TOML file in UTF-8: {error}") from error
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise FlareError(f"{path}, at {place}: {fault['msg']}.") from error
