from collections.abc import Iterator, Sequence

from flare.client._session import Session
from flare.client._transport import segment
from flare.client._uploads import Settings
from flare.client.types import Experiment, RobustnessReport
from flare.overrides import as_words


class Studies(Session):
    def create_report(self, policy_id: str, *, size: str = "standard") -> RobustnessReport:
        """Have your own policy attacked. Its `outcomes` are set once its `job` has succeeded."""
        body = {"policy_id": policy_id, "size": size}
        return self._transport.send("POST", "/robustness-reports", body=body)

    def get_report(self, report_id: str) -> RobustnessReport:
        return self._get("/robustness-reports", report_id)

    def get_report_plot(self, report_id: str) -> bytes:
        """A PNG."""
        return self._transport.fetch(f"/robustness-reports/{segment(report_id)}/plot")

    def list_reports(self) -> Iterator[RobustnessReport]:
        return self._transport.pages("/robustness-reports")

    def create_experiment(
        self,
        name: str,
        *,
        env: str,
        profile: Settings = None,
        size: str = "standard",
        settings: Settings = None,
        agents: Sequence[str] = (),
        seed: int = 0,
    ) -> Experiment:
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

    def get_experiment(self, experiment_id: str) -> Experiment:
        """For admins."""
        return self._get("/experiments", experiment_id)
