from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from flare.core.envs.catalog import resolve_profile
from flare.core.envs.task import open_task
from flare.core.fingerprint.inspection import inspect_revealed, make_own_set
from flare.core.fingerprint.revealed_sets import FalseClaimError, declared_settings
from flare.core.policies.graph import Graph, Node
from flare.core.policies.network import Network
from flare.core.pool.agents import Agent, Pool
from flare.errors import FingerprintError, PoolError
from flare.formats.pool import Role
from flare.formats.profile import Profile
from flare.formats.results import Method

SHAPE, ACTIONS, KEY = (1, 36, 36), 9, bytes(32)


class Snow(gymnasium.Env):
    observation_space, action_space = Box(0, 255, SHAPE, np.uint8), Discrete(ACTIONS)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        return self.np_random.integers(80, 170, SHAPE, np.uint8), 0.0, False, False, {}


def agent(seed):
    weights = np.random.default_rng(seed).standard_normal((np.prod(SHAPE), ACTIONS)) / 2000
    nodes = (
        Node(op="Flatten", inputs=("frames",), outputs=("flat",), attributes={"axis": 1}),
        Node(op="MatMul", inputs=("flat", "weights"), outputs=("scores",)),
    )
    tensors = {"weights": (weights - weights.mean(0)).astype(np.float32)}
    return Network(Graph(nodes, tensors, "frames", SHAPE, "scores"), torch.device("cpu"))


OWNER = agent(0)


@pytest.fixture(scope="module")
def pool():
    gymnasium.register("Snow-v0", Snow, max_episode_steps=150)
    roles = [Role.REFERENCE] + [Role.CONTROL] * 4
    agents = (Agent(str(seed), agent(seed), role) for seed, role in enumerate(roles, start=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLARE_ALLOWED_ENVS", "Snow-v0")
        patch.setattr("flare.core.fingerprint.inspection.secrets.token_bytes", bytes)
        yield Pool(resolve_profile("Snow-v0"), tuple(agents))


@pytest.fixture(scope="module")
def honest(pool):
    return {
        method: make_own_set(OWNER, open_task(pool.profile), pool, method=method)
        for method in Method
    }


def inspect(made, pool, *, method=None, **declared):
    settings = declared_settings(made.summary()) | declared
    options = {"key": KEY, "method": method or made.method, "settings": settings, "seed": 1}
    return inspect_revealed(made.to_bytes(), OWNER, pool, **options)


@pytest.mark.parametrize("method", Method)
def test_honest_set_passes(honest, pool, method):
    assert len(honest[method].masks) >= 10
    assert np.array_equal(inspect(honest[method], pool).masks, honest[method].masks)


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("level", [13, 25, -128])
def test_one_strong_pixel_is_refused_whatever_was_declared(honest, pool, method, level):
    masks = honest[method].masks.copy()
    masks[-1, 0, 0, 0] = level
    with pytest.raises(FalseClaimError, match=f"up to {abs(level)} grey levels"):
        inspect(replace(honest[method], masks=masks), pool, bound=12)


@pytest.mark.parametrize("method", Method)
def test_set_that_drives_one_control_is_refused_even_if_called_a_reference(honest, pool, method):
    control = pool.controls[-1]
    keyed = honest[Method.KEYED]
    both = sum(n.graph.tensors["weights"] for n in (OWNER, control.network))
    masks = (12 * np.sign(both.T[keyed.targets])).astype(np.int8).reshape(-1, *SHAPE)
    if method is Method.FLARE:
        masks = np.unique(masks, axis=0)
    forged = replace(honest[method], masks=masks, references=(control.digest,))
    with pytest.raises(FalseClaimError, match="drive an independent control"):
        inspect(forged, pool)


def test_set_cannot_take_controls_out_of_a_verification(honest, pool):
    named = replace(honest[Method.KEYED], references=tuple(c.digest for c in pool.controls))
    assert inspect(named, pool).references == ()


@pytest.mark.parametrize(
    ("method", "change", "words"),
    [
        ("keyed", lambda s: {"targets": np.zeros_like(s.targets)}, "follow from its key"),
        ("keyed", lambda s: {"targets": s.targets[::-1]}, "follow from its key"),
        ("keyed", lambda s: {"targets": s.targets + ACTIONS}, "follow from its key"),
        ("keyed", lambda s: {"targets": s.targets[:9], "masks": s.masks[:9]}, "follow from"),
        ("keyed", lambda s: {"masks": s.masks[:, :, :1]}, "shape"),
        ("keyed", lambda s: {"masks": s.masks.astype(np.float32)}, "do not fit"),
        ("keyed", lambda s: {"key": b"k" * 32}, "secret key"),
        ("keyed", lambda s: {"generation": 1}, "generation"),
        ("keyed", lambda s: {"owner_digest": "0" * 64}, "policy"),
        ("keyed", lambda s: {"profile": Profile(env="Pong")}, "profile"),
        ("flare", lambda s: {"masks": s.masks[[0, 0, 1]]}, "repeats"),
        ("flare", lambda s: {"masks": np.concatenate([s.masks, -s.masks])}, "keeps no more"),
        ("flare", lambda s: {"masks": s.masks[:1], "wanted_masks": 1}, "looks for 10"),
        ("flare", lambda s: {"masks": s.masks.ravel()}, "shape"),
        ("flare", lambda s: {"targets": np.arange(10)}, "do not fit"),
        ("flare", lambda s: {"masks": s.masks[:1] * 0}, "changes the owner's action on only 0%"),
    ],
)
def test_set_of_another_form_is_refused(honest, pool, method, change, words):
    made = honest[Method(method)]
    with pytest.raises(FingerprintError, match=words):
        inspect(replace(made, **change(made)), pool)


def test_set_must_be_as_registered(honest, pool):
    with pytest.raises(FalseClaimError, match="method"):
        inspect(honest[Method.KEYED], pool, method=Method.FLARE)
    with pytest.raises(FalseClaimError, match="not as registered"):
        inspect(honest[Method.KEYED], pool, bound=4)


def test_too_few_controls_postpone_the_judgement(honest, pool):
    with pytest.raises(PoolError, match=r"has 3\. The registration and its date stand"):
        inspect(honest[Method.KEYED], replace(pool, agents=pool.agents[:-1]))


def test_owner_is_not_handed_a_set_that_would_be_refused(pool):
    twin = OWNER.graph.tensors["weights"] * 2
    network = Network(replace(OWNER.graph, tensors={"weights": twin}), OWNER.device)
    alike = replace(pool, agents=(Agent("twin", network, Role.CONTROL),))
    with pytest.raises(FingerprintError, match="could refuse each"):
        make_own_set(OWNER, open_task(pool.profile), alike, method=Method.KEYED)
