"""Write core/pool/shipped/roster.json from the agent files beside it. Run it after adding one."""

from pydantic import TypeAdapter

from flare.core.policies.describe import architecture
from flare.core.policies.loading import read_policy
from flare.core.pool.roster import SHIPPED, Member
from flare.formats.pool import WANTED_REFERENCES, Role


def members() -> list[Member]:
    """The first agents of a pool with frames are its references. Probes need none."""
    found = []
    for path in sorted(SHIPPED.glob("*/*.safetensors")):
        graph = read_policy(path.read_bytes(), name=path.name)
        origin, number = graph.origin, int(path.stem.rpartition("-")[2])
        if not (origin.profile and origin.command and origin.mean_return is not None):
            raise SystemExit(f"{path} was not made by flare train.")
        is_reference = origin.profile.atari and number <= WANTED_REFERENCES
        found.append(
            Member(
                name=path.stem,
                profile=origin.profile,
                role=Role.REFERENCE if is_reference else Role.CONTROL,
                digest=graph.digest,
                architecture=architecture(graph),
                mean_return=round(origin.mean_return, 1),
                command=origin.command,
            )
        )
    return found


if __name__ == "__main__":
    roster = TypeAdapter(list[Member]).dump_json(members(), indent=1, exclude_defaults=True)
    (SHIPPED / "roster.json").write_bytes(roster + b"\n")
