"""The client's calls for robustness reports and experiments."""

from collections.abc import Iterator, Mapping, Sequence

from flare.client._disputes import DisputeCalls
from flare.client._transport import Json, segment
from flare.overrides import as_words


class StudyCalls(DisputeCalls):
    def create_report(self, policy_id: str, *, size: str = "standard") -> Json:
        """Have your own policy attacked. Its `outcomes` are set once its `job` has succeeded."""
        body = {"policy_id": policy_id, "size": size}
        return self._transport.send("POST", "/robustness-reports", body=body)

    def get_report(self, report_id: str) -> Json:
        return self._get("/robustness-reports", report_id)

    def get_report_plot(self, report_id: str) -> bytes:
        """A PNG."""
        return self._transport.fetch(f"/robustness-reports/{segment(report_id)}/plot")

    def list_reports(self) -> Iterator[Json]:
        return self._transport.pages("/robustness-reports")

    def create_experiment(
        self,
        name: str,
        *,
        env: str,
        profile: Mapping[str, object] | None = None,
        size: str = "standard",
        settings: Mapping[str, object] | None = None,
        agents: Sequence[str] = (),
        seed: int = 0,
    ) -> Json:
        """For admins. `agents` are names in the pool. Its `job` sets its `rows`."""
        body = {
            "name": name,
            "env": env,
            "profile": as_words(profile),
            "size": size,
            "settings": {key: str(value) for key, value in (settings or {}).items()},
            "agents": list(agents),
            "seed": seed,
        }
        return self._transport.send("POST", "/experiments", body=body)

    def get_experiment(self, experiment_id: str) -> Json:
        """For admins."""
        return self._get("/experiments", experiment_id)
