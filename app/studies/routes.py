from fastapi import APIRouter, Response

from flare.app.accounts.callers import Admin, Caller, Owner
from flare.app.accounts.idempotency import Idempotent
from flare.app.http.dependencies import Shared
from flare.app.http.pages import Page, Paging, owned_page
from flare.app.http.schemas import Id
from flare.app.records import get_owned
from flare.app.studies import service
from flare.app.studies.schemas import ExperimentIn, ExperimentOut, ReportIn, ReportOut
from flare.app.studies.tables import ExperimentRow, Report

router = APIRouter(tags=["studies"])


@router.post("/robustness-reports", status_code=202)
def request_report(owner: Owner, wanted: ReportIn, idempotent: Idempotent) -> ReportOut:
    """Attack your own policy as a thief would. It spends no mask, and nothing enters the log."""
    return idempotent.write(
        ReportOut, lambda db: service.request_report(db, wanted, account_id=owner.id), body=wanted
    )


@router.get("/robustness-reports")
def list_reports(caller: Caller, paging: Paging, shared: Shared) -> Page[ReportOut]:
    """Your robustness reports."""
    with shared.database.reading() as db:
        return owned_page(db, Report, paging, ReportOut, account_id=caller.id)


@router.get("/robustness-reports/{report_id}")
def get_report(caller: Caller, report_id: Id, shared: Shared) -> ReportOut:
    """For each attack, the return that the thief lost and the verdict."""
    with shared.database.reading() as db:
        return ReportOut.model_validate(get_owned(db, Report, report_id, account_id=caller.id))


@router.get(
    "/robustness-reports/{report_id}/plot",
    response_class=Response,
    responses={200: {"content": {"image/png": {}}}},
)
def get_report_plot(caller: Caller, report_id: Id, shared: Shared) -> Response:
    """The same, as a picture."""
    with shared.database.reading() as db:
        return Response(
            service.get_plot(db, report_id, account_id=caller.id), media_type="image/png"
        )


@router.post("/experiments", status_code=202)
def request_experiment(
    admin: Admin, wanted: ExperimentIn, idempotent: Idempotent, shared: Shared
) -> ExperimentOut:
    """Have a worker run one of the papers' experiments, on the pool's agents. For admins."""
    return idempotent.write(
        ExperimentOut,
        lambda db: service.request_experiment(
            db, wanted, account_id=admin.id, max_seconds=shared.settings.long_job_seconds
        ),
        body=wanted,
    )


@router.get("/experiments/{experiment_id}")
def get_experiment(admin: Admin, experiment_id: Id, shared: Shared) -> ExperimentOut:
    """The rows of an experiment that you asked for. For admins."""
    with shared.database.reading() as db:
        return ExperimentOut.model_validate(
            get_owned(db, ExperimentRow, experiment_id, account_id=admin.id)
        )
