"""Reading an uploaded file, and the task that it is for. Only the child process imports this."""

from flare.app.uploads.schemas import Description, Unread, Upload
from flare.core.envs.games import spaces_of
from flare.core.policies.describe import architecture, parameter_count
from flare.core.policies.loading import load_policy, recorded_profile
from flare.errors import PolicyMismatchError
from flare.formats.reading import Reading, parse_choices
from flare.worker.context import Context, split_recording


def read_upload(context: Context, unread: Unread) -> Upload:
    data, given, name = context.blobs.read(unread.file), parse_choices(unread.read), unread.name
    if (profile := unread.profile) is None:
        policy, observations = split_recording(data, name=name)
        profile = recorded_profile(
            policy, observations, name=name, actions=unread.actions, given=given
        )
    elif unread.actions not in (None, kind := spaces_of(profile).actions.kind):
        raise PolicyMismatchError(f"{profile} has {kind} actions. Leave `actions` out.")
    file = load_policy(data, profile, name=name, device=context.device, given=given).unambiguous()
    graph = file.network.graph
    description = Description(
        digest=graph.digest,
        format=file.format,
        architecture=architecture(graph),
        parameters=parameter_count(graph),
        reading=None if file.reading == Reading() else file.reading,
    )
    return Upload(name=name, profile=profile, file=unread.file, description=description)
