"""What the weights test's figures amount to. docs/method.md says which agents fixed its numbers."""

from flare.formats.results import WeightsResult, WeightsStanding
from flare.rules.weight_figures import LayerFigures, WeightsFigures


def judge_weights(figures: WeightsFigures) -> WeightsResult:
    for standing, pairs in (
        (WeightsStanding.DERIVED, filter(_is_derived, figures.pairs)),
        (WeightsStanding.SAME_ORIGIN, filter(_shares_origin, figures.pairs)),
        (WeightsStanding.UNRELATED, figures.pairs),
    ):
        if pair := max(pairs, key=lambda pair: pair.origin, default=None):
            # Pairing by weights finds some likeness between any two layers.
            origin = pair.origin if standing is WeightsStanding.UNRELATED else pair.likeness
            return WeightsResult(standing=standing, origin=origin, learned=pair.learned)
    # A wide layer that has no counterpart on the other side was not taken over.
    standing = WeightsStanding.UNRELATED if figures.wide_layers else WeightsStanding.NOT_COMPARABLE
    return WeightsResult(standing=standing, origin=None, learned=None)


def _shares_origin(pair: LayerFigures) -> bool:
    # Pairing by weights finds some likeness by chance, and the more the fewer the units.
    return bool(pair.origin >= 0.15 or pair.likeness >= min(0.7, 4 / pair.units**0.5))


def _is_derived(pair: LayerFigures) -> bool:
    """Four grounds, none of which a shared seed explains."""
    grounds = _is_same, _is_barely_retrained, _shares_stretch, _shares_learning
    return pair.acting >= 0.5 and _shares_origin(pair) and any(ground(pair) for ground in grounds)


def _is_same(pair: LayerFigures) -> bool:
    return pair.distance <= 0.001


def _is_barely_retrained(pair: LayerFigures) -> bool:
    """A twin differs by about as much as the owner learned. Pruning and rounding add no change."""
    close = pair.likeness >= 0.75 and pair.distance <= 0.6
    return close and pair.growth >= 0.35 and pair.change <= 0.08 * pair.growth * min(1, pair.growth)


def _shares_stretch(pair: LayerFigures) -> bool:
    """Orthogonal initial weights can be taken away exactly, however little was learned."""
    bar = 0.35 if pair.growth >= 1 else 0.45
    return pair.spread <= 0.4 and pair.growth >= 0.02 and pair.stretch >= bar


def _shares_learning(pair: LayerFigures) -> bool:
    """A twin's units drift only as it learns, so the less the owner learned, the higher the bar."""
    if pair.growth < 0.45:
        return False
    return pair.origin >= 0.35 and pair.learned >= max(0.22, 0.15 + 0.4 / pair.growth)
