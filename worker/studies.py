"""The torch side of robustness reports and experiments."""

import base64

from pydantic import TypeAdapter

from core.evaluation.store import Store
from core.experiments.desk import Desk
from core.experiments.lab import Lab
from core.experiments.robustness import try_attacks, usual_attacks
from core.experiments.robustness_report import AttackOutcome
from core.experiments.running import run_experiment
from core.experiments.scale import scale_of
from core.experiments.victims import Given, gather_victims
from core.seeds import draw_seed, stream
from worker import tasks
from worker.context import Context

_OUTCOMES = TypeAdapter(list[AttackOutcome])


def report(context: Context, task: tasks.ReportTask) -> tasks.Reported:
    """Copies of the policy stay in memory, since the scratch folder is not encrypted.

    A retry goes on after the last attack that was finished.
    """
    # Only this job needs matplotlib, which is slow to load and writes to the home folder.
    from core.experiments.robustness_plot import plot_robustness

    pool, seed = context.pool(task.pool), draw_seed(stream(context.seed, "robustness"))
    desk = Desk(
        pool.profile,
        task.size,
        scale_of(task.size, pool.profile),
        seed,
        None,
        context.device,
        context.progress,
    )
    given = Given({"policy": context.network(task.owner, pool.profile)}, pool=pool)
    lab = Lab(desk, gather_victims(desk, given)[0])
    outcomes = _OUTCOMES.validate_json(context.blobs.read_notes(context.job_id) or b"[]")
    for outcome in try_attacks(lab, usual_attacks(lab)[len(outcomes) :]):
        outcomes.append(outcome)
        context.blobs.write_notes(_OUTCOMES.dump_json(outcomes), job_id=context.job_id)
    return tasks.Reported(
        outcomes=outcomes, plot=base64.b64encode(plot_robustness(outcomes)).decode()
    )


def experiment(context: Context, task: tasks.ExperimentTask) -> tasks.Tabled:
    plan, pool = task.plan, context.pool(task.pool)
    desk = Desk(
        plan.profile,
        plan.size,
        plan.scale,
        plan.seed,
        Store(task.folder),
        context.device,
        context.progress,
    )
    victims = {agent.name: agent.network for agent in pool.agents if agent.name in plan.agents}
    return tasks.Tabled(rows=list(run_experiment(plan.name, desk, Given(victims, pool=pool))))
