"""Robustness reports and experiments as a worker's jobs. Its child process loads this by name."""

import base64

from pydantic import TypeAdapter

from flare.core.experiments.context import Desk
from flare.core.experiments.robustness import try_attacks, usual_attacks
from flare.core.experiments.running import run_experiment
from flare.core.experiments.store import Store
from flare.core.experiments.trials import Lab
from flare.core.experiments.victims import Given, gather_victims
from flare.core.seeds import draw_seed, stream
from flare.formats.studies import AttackResult, scale_of
from flare.worker import messages
from flare.worker.context import Context

_OUTCOMES = TypeAdapter(list[AttackResult])


def report(context: Context, request: messages.ReportRequest) -> messages.Reported:
    """Copies of the policy stay in memory, since the scratch folder is not encrypted.

    A retry goes on after the last attack that was finished.
    """
    # Only this job needs matplotlib, which is slow to load and writes to the home folder.
    from flare.core.experiments.robustness_plot import plot_robustness

    pool, seed = context.pool(request.pool), draw_seed(stream(context.seed, "robustness"))
    desk = Desk(
        pool.profile,
        request.size,
        scale_of(request.size, pool.profile),
        seed,
        None,
        context.device,
        context.progress,
    )
    given = Given({"policy": context.network(request.owner, pool.profile)}, pool=pool)
    lab = Lab(desk, gather_victims(desk, given)[0])
    outcomes = _OUTCOMES.validate_json(context.blobs.read_notes(context.job_id) or b"[]")
    for outcome in try_attacks(lab, usual_attacks(lab)[len(outcomes) :]):
        outcomes.append(outcome)
        context.blobs.write_notes(_OUTCOMES.dump_json(outcomes), job_id=context.job_id)
    return messages.Reported(
        outcomes=outcomes, plot=base64.b64encode(plot_robustness(outcomes)).decode()
    )


def experiment(context: Context, request: messages.ExperimentRequest) -> messages.Tabled:
    plan, pool = request.plan, context.pool(request.pool)
    desk = Desk(
        plan.profile,
        plan.size,
        plan.scale,
        plan.seed,
        Store(request.folder),
        context.device,
        context.progress,
    )
    victims = {agent.name: agent.network for agent in pool.agents if agent.name in plan.agents}
    return messages.Tabled(rows=list(run_experiment(plan.name, desk, Given(victims, pool=pool))))
