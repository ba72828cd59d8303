import base64

from flare.app.database import Db
from flare.app.jobs.service import require_success, submit
from flare.app.jobs.tables import JobKind
from flare.app.policies.service import get_playing_policy, require_simulator
from flare.app.pools.service import added_agents, describe_pool
from flare.app.records import get_owned, new_id
from flare.app.studies.schemas import ExperimentIn, ExperimentPlan, ReportIn
from flare.app.studies.tables import ExperimentRow, Report
from flare.errors import FlareError, PoolError
from flare.formats.studies import Size, scale_of

_PAPER_SECONDS = 60 * 24 * 3600


def request_report(db: Db, wanted: ReportIn, *, account_id: str) -> Report:
    policy, report_id = (
        get_playing_policy(db, wanted.policy_id, account_id=account_id),
        new_id("rep"),
    )
    require_simulator(policy, "A robustness report")
    job = submit(db, JobKind.ROBUSTNESS, account_id=account_id, subject_id=report_id)
    report = Report(
        id=report_id,
        created_at=db.now,
        account_id=account_id,
        policy=policy,
        size=wanted.size,
        job=job,
    )
    db.add(report)
    return report


def get_plot(db: Db, report_id: str, *, account_id: str) -> bytes:
    report = get_owned(db, Report, report_id, account_id=account_id)
    require_success(report.job, subject=f"The report {report.id}", remedy="Ask for a new one.")
    return base64.b64decode(report.plot or "")


def request_experiment(
    db: Db, wanted: ExperimentIn, *, account_id: str, max_seconds: float
) -> ExperimentRow:
    if wanted.size is Size.PAPER and max_seconds < _PAPER_SECONDS:
        raise FlareError(
            "A run of the paper's size takes weeks, and a job that passes its time limit loses its "
            f"work. Have FLARE_LONG_JOB_SECONDS raised to {_PAPER_SECONDS} or more."
        )
    profile, experiment_id = wanted.resolved(), new_id("exp")
    members = {agent.name for agent in describe_pool(profile, added_agents(db, profile)).agents}
    if unknown := [name for name in wanted.agents if name not in members]:
        raise PoolError(
            f"The pool of {profile} has no agent called {unknown[0]!r}. See `flare pool list`."
        )
    plan = ExperimentPlan(
        name=wanted.name,
        profile=profile,
        size=wanted.size,
        scale=scale_of(wanted.size, profile, wanted.settings),
        agents=wanted.agents,
        seed=wanted.seed,
    )
    job = submit(
        db, JobKind.EXPERIMENT, account_id=account_id, subject_id=experiment_id, arguments=plan
    )
    experiment = ExperimentRow(id=experiment_id, created_at=db.now, account_id=account_id, job=job)
    db.add(experiment)
    return experiment
