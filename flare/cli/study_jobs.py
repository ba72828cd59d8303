"""Robustness reports and experiments as a worker's jobs. Its child process loads this by name."""

import base64

from pydantic import TypeAdapter

from flare.core.experiments.robustness import try_attacks, usual_attacks
from flare.core.experiments.running import run_experiment
from flare.core.experiments.store import Store
from flare.core.experiments.study import Study
from flare.core.experiments.trials import Trials
from flare.core.experiments.victims import Given, gather_victims
from flare.core.fingerprint.suspects import Suspect
from flare.core.seeds import draw_seed, stream
from flare.formats.reading import Reading
from flare.formats.studies import AttackResult, scale_of
from flare.worker import messages
from flare.worker.context import Context

_RESULTS = TypeAdapter(list[AttackResult])


def report(context: Context, request: messages.ReportRequest) -> messages.Reported:
    """Copies of the policy stay in memory, since the scratch folder is not encrypted.

    A retry goes on after the last attack that was finished.
    """
    # Only this job needs matplotlib, which is slow to load and writes to the home folder.
    from flare.core.experiments.robustness_plot import plot_robustness

    pool, seed = context.pool(request.pool), draw_seed(stream(context.seed, "robustness"))
    scale = scale_of(request.size, pool.profile)
    study = Study(pool.profile, seed, None, context.device, context.progress, request.size, scale)
    network = context.network(request.owner, pool.profile)
    file = Suspect(network, network, request.owner.reading or Reading())
    given = Given({"policy": network}, files=[file], pool=pool)
    trials = Trials(study, gather_victims(study, given)[0])
    results = _RESULTS.validate_json(context.blobs.read_notes(context.job_id) or b"[]")
    for result in try_attacks(trials, usual_attacks(trials)[len(results) :]):
        results.append(result)
        context.blobs.write_notes(_RESULTS.dump_json(results), job_id=context.job_id)
    return messages.Reported(
        outcomes=results, plot=base64.b64encode(plot_robustness(results)).decode()
    )


def experiment(context: Context, request: messages.ExperimentRequest) -> messages.Tabled:
    plan, pool = request.plan, context.pool(request.pool)
    store, device = Store(request.folder), context.device
    study = Study(plan.profile, plan.seed, store, device, context.progress, plan.size, plan.scale)
    victims = {agent.name: agent.network for agent in pool.agents if agent.name in plan.agents}
    return messages.Tabled(rows=list(run_experiment(plan.name, study, Given(victims, pool=pool))))
