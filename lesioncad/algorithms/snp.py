"""A spiking neural P system with delays, forgetting, structural plasticity and learning.

It follows section 2.3 of "Spiculation Sign Recognition in a Pulmonary Nodule Based on Spiking Neural
P Systems" (2020). All neurons act at once, and what is sent in one step can be used in the next.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import cast

import numpy as np
from numpy.typing import NDArray

from lesioncad.algorithms.arrays import BoolArray

SpikeCounts = NDArray[np.int64]


@dataclass(frozen=True)
class SpikeCondition:
    """The regular expression a^min_spikes (a^period)*. Any other unary one is a union of these: one rule each."""

    min_spikes: int
    period: int = 0


ANY_SPIKES = SpikeCondition(1, 1)


@dataclass(frozen=True)
class FiringRule:
    """E / a^consume -> a^produce; delay. Until it sends, the neuron is closed and spikes sent to it are lost."""

    condition: SpikeCondition
    consume: int = 1
    produce: int = 1
    delay: int = 0


@dataclass(frozen=True)
class ForgettingRule:
    """a^consume -> nothing, when the neuron contains exactly that many spikes."""

    consume: int

    @property
    def condition(self) -> SpikeCondition:
        return SpikeCondition(self.consume)


class SynapseChange(Enum):
    """Whether synapses are created (True) or deleted (False), in consecutive steps."""

    CREATE = (True,)
    DELETE = (False,)
    CREATE_THEN_DELETE = (True, False)
    DELETE_THEN_CREATE = (False, True)


@dataclass(frozen=True)
class PlasticityRule:
    """E / a^consume -> change count(targets). If more than `count` synapses qualify, the choice is random."""

    condition: SpikeCondition
    consume: int
    change: SynapseChange
    count: int
    targets: tuple[int, ...]


NeuronRule = FiringRule | ForgettingRule | PlasticityRule


@dataclass(frozen=True)
class Neuron:
    rules: tuple[NeuronRule, ...]
    """Of several that apply, the first is used."""
    spikes: int = 0


LearningRule = Callable[[SpikeCounts, BoolArray, BoolArray], SpikeCounts]
"""The next weight of every synapse, from its weight and whether its source and its target just fired."""


class SnpSystem:
    """Neurons joined by synapses. A synapse of weight w delivers w spikes for each one sent; 0 is no synapse."""

    def __init__(self, neurons: Sequence[Neuron], synapses: Sequence[tuple[int, int, int]], seed: int = 0) -> None:
        """`synapses` are (source, target, weight)."""
        self.spikes = np.array([neuron.spikes for neuron in neurons], np.int64)
        self.sources, self.targets, self.weights = np.array(synapses, np.int64).reshape(-1, 3).T.copy()
        self._steps_closed, self._pending_spikes = np.zeros_like(self.spikes), np.zeros_like(self.spikes)
        self._pending_changes: list[tuple[int, PlasticityRule]] = []
        self._rng = np.random.default_rng(seed)
        # One table of all neurons' rules, so that a step tests them all at once.
        self._rules = [rule for neuron in neurons for rule in neuron.rules]
        self._rule_neurons = np.repeat(np.arange(len(neurons)), [len(neuron.rules) for neuron in neurons])
        self._rule_table = np.array(list(map(_encode_rule, self._rules)), np.int64).reshape(-1, 6).T.copy()
        self.halted = False

    def run_step(
        self, input_spikes: SpikeCounts | None = None, learning_rule: LearningRule | None = None
    ) -> SpikeCounts:
        """Advance one step and return the spikes that each neuron sent. `input_spikes` go to the first neurons."""
        is_busy = self._steps_closed > 0
        self._steps_closed[is_busy] -= 1
        pending_changes, self._pending_changes = self._pending_changes, []
        for neuron, rule in pending_changes:
            self._change_synapses(neuron, rule, create=rule.change.value[1])
            is_busy[neuron] = True
        applied = self._apply_rules(np.where(is_busy, 0, self.spikes))
        is_open = self._steps_closed == 0
        sent: SpikeCounts = self._pending_spikes * is_open
        self._pending_spikes -= sent
        received = np.bincount(self.targets, sent[self.sources] * self.weights, len(sent)).astype(np.int64)
        if input_spikes is not None:
            received[: len(input_spikes)] += input_spikes
        self.spikes += received * is_open
        if learning_rule:
            learned = learning_rule(self.weights, sent[self.sources] > 0, sent[self.targets] > 0)
            self.weights = np.where(self.weights > 0, learned, 0)
        self.halted = not (applied or is_busy.any() or received.any())
        return sent

    def run_until_halted(
        self,
        spike_trains: SpikeCounts | None = None,
        learning_rule: LearningRule | None = None,
        max_steps: int = 10_000,
    ) -> SpikeCounts:
        """Feed `spike_trains`, shaped (step, neuron), and run until no rule applies.

        Return the spikes sent, shaped (step, neuron). Raise RuntimeError after `max_steps`.
        """
        history = (
            []
            if spike_trains is None
            else [self.run_step(input_spikes, learning_rule) for input_spikes in spike_trains]
        )
        while not (history and self.halted):
            if len(history) >= max_steps:
                raise RuntimeError(f"The system has not halted after max_steps={max_steps}.")
            history.append(self.run_step(None, learning_rule))
        return np.array(history)

    def _apply_rules(self, available_spikes: SpikeCounts) -> bool:
        """Apply each neuron's first applicable rule, and return whether any neuron had one."""
        min_spikes, period, consume, produce, delay, is_plasticity = self._rule_table
        applies = _matches_condition(available_spikes[self._rule_neurons], min_spikes, period) & (
            available_spikes[self._rule_neurons] >= consume
        )
        applicable = np.flatnonzero(applies)
        selected_rules = applicable[np.diff(self._rule_neurons[applicable], prepend=-1) > 0]
        active_neurons = self._rule_neurons[selected_rules]
        self.spikes[active_neurons] -= consume[selected_rules]
        self._pending_spikes[active_neurons], self._steps_closed[active_neurons] = (
            produce[selected_rules],
            delay[selected_rules],
        )
        for index in selected_rules[is_plasticity[selected_rules] > 0].tolist():
            neuron, rule = int(self._rule_neurons[index]), cast(PlasticityRule, self._rules[index])
            self._change_synapses(neuron, rule, create=rule.change.value[0])
            if len(rule.change.value) > 1:
                self._pending_changes.append((neuron, rule))
        return bool(selected_rules.size)

    def _change_synapses(self, source: int, rule: PlasticityRule, *, create: bool) -> None:
        outgoing = (self.sources == source) & (self.weights > 0)
        connected = set(self.targets[outgoing].tolist())
        selected_targets = [target for target in rule.targets if (target in connected) != create]
        if len(selected_targets) > rule.count:
            selected_targets = self._rng.choice(selected_targets, rule.count, replace=False).tolist()
        if create:
            added = np.array([(source, target, 1) for target in selected_targets], np.int64).reshape(-1, 3).T
            self.sources, self.targets, self.weights = np.hstack([[self.sources, self.targets, self.weights], added])
        else:
            self.weights[outgoing & np.isin(self.targets, selected_targets)] = 0


def _matches_condition(spikes: SpikeCounts, min_spikes: SpikeCounts, period: SpikeCounts) -> BoolArray:
    return np.asarray(
        (spikes == min_spikes) | ((spikes > min_spikes) & (period > 0) & ((spikes - min_spikes) % period.clip(1) == 0))
    )


def _encode_rule(rule: NeuronRule) -> tuple[int, ...]:
    """Return the rule's row of the rule table."""
    produce, delay = (rule.produce, rule.delay) if isinstance(rule, FiringRule) else (0, 0)
    return (
        rule.condition.min_spikes,
        rule.condition.period,
        rule.consume,
        produce,
        delay,
        isinstance(rule, PlasticityRule),
    )
