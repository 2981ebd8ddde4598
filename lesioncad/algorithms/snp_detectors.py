"""A spiking neural P system that detects patterns across spike trains and across time.

Threshold neurons sum the input trains through learned synapses. Each input train and each threshold neuron then feeds
two output neurons: a coincidence detector, which fires on spikes in consecutive steps, and a refractory neuron.
"""

from collections.abc import Iterable

import numpy as np

from lesioncad.algorithms.snp import FiringRule, ForgettingRule, Neuron, SnpSystem, SpikeCondition, SpikeCounts

_RELAY = Neuron((FiringRule(SpikeCondition(1)),))
_COINCIDENCE_DETECTOR = Neuron((FiringRule(SpikeCondition(2), consume=2), ForgettingRule(1)))
_REFRACTORY_NEURON = Neuron((FiringRule(SpikeCondition(1), delay=1),))


def count_detector_spikes(
    examples: Iterable[SpikeCounts], weights: SpikeCounts, thresholds: SpikeCounts
) -> SpikeCounts:
    """Return the spike count of each output neuron for each of `examples`, which are shaped (step, train).

    `weights` has one value for each train. A negative weight is a synapse from the train's complement, since
    spikes cannot be subtracted. A threshold neuron fires on receiving more spikes than its entry in `thresholds`.
    """
    system, output_count = _build_system(weights, thresholds), 2 * (len(weights) + len(thresholds))
    # Every neuron is empty once the system halts, so the examples do not affect each other.
    return np.array(
        [system.run_until_halted(np.hstack([trains, 1 - trains]))[:, -output_count:].sum(axis=0) for trains in examples]
    )


def compute_potentials(trains: SpikeCounts, weights: SpikeCounts) -> SpikeCounts:
    """Return the number of spikes that a threshold neuron receives for each step of `trains`."""
    return np.asarray(trains @ weights.clip(min=0) - (1 - trains) @ weights.clip(max=0))


def _build_system(weights: SpikeCounts, thresholds: SpikeCounts) -> SnpSystem:
    train_count, max_potential = len(weights), int(np.abs(weights).sum())
    neurons = [_RELAY] * (2 * train_count) + [_create_threshold_neuron(value, max_potential) for value in thresholds]
    threshold_neurons = range(2 * train_count, len(neurons))
    synapses = [
        (train + train_count * (weight < 0), target, abs(weight))
        for train, weight in enumerate(weights.tolist())
        for target in threshold_neurons
    ]
    sources = [*range(train_count), *threshold_neurons]
    for index, source in enumerate(sources):
        delay_line, coincidence, refractory = (len(neurons) + layer * len(sources) + index for layer in range(3))
        synapses += [(source, target, 1) for target in (delay_line, coincidence, refractory)]
        synapses.append((delay_line, coincidence, 1))
    neurons += [neuron for neuron in (_RELAY, _COINCIDENCE_DETECTOR, _REFRACTORY_NEURON) for _ in sources]
    return SnpSystem(neurons, synapses)


def _create_threshold_neuron(threshold: int, max_potential: int) -> Neuron:
    """Return a neuron that consumes all its spikes in each step, and fires if they are more than `threshold`."""
    counts = range(1, max_potential + 1)
    return Neuron(
        tuple(
            FiringRule(SpikeCondition(count), count) if count > threshold else ForgettingRule(count) for count in counts
        )
    )
