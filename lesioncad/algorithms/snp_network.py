"""The spiculation paper's three modules of spiking neurons (section 2.4), and Hebbian learning on them.

A column is the paper's network: 3 input neurons, 4 layers of 3, and 4 layers of 5. It takes three
spike trains. The network is widened by setting columns side by side.
"""

from collections.abc import Sequence

import numpy as np

from lesioncad.algorithms.arrays import BoolArray
from lesioncad.algorithms.snp import (
    ANY_SPIKES,
    FiringRule,
    Neuron,
    PlasticityRule,
    SnpSystem,
    SpikeCondition,
    SpikeCounts,
    SynapseChange,
)

TRAINS_PER_COLUMN = 3
_OUTPUTS_PER_COLUMN = 5
_LAYER_COUNT = 4
_LEARNED_SYNAPSES = ((0, 0), (0, 1), (1, 1), (1, 2), (1, 3), (2, 3), (2, 4))
"""Synapses from module 2 to module 3 within a column: each train alone, and each with its neighbour."""
_RELAY_RULE = FiringRule(ANY_SPIKES)
_MAX_WEIGHT = 2
_HEBBIAN_STEP_FRACTION = 0.1


def create_initial_weights(train_count: int) -> SpikeCounts:
    """Return the initial weights of the learned synapses, those from module 2 to module 3."""
    return np.ones(train_count // TRAINS_PER_COLUMN * len(_LEARNED_SYNAPSES), np.int64)


def compute_output_spikes(spike_trains: SpikeCounts, weights: SpikeCounts) -> SpikeCounts:
    """Return the last layer's spikes, shaped (step, neuron), for `spike_trains` (step, train)."""
    column_count = spike_trains.shape[1] // TRAINS_PER_COLUMN
    sent = build_snp_network(column_count, weights).run_until_halted(spike_trains)
    return sent[2 * _LAYER_COUNT + 1 :, -column_count * _OUTPUTS_PER_COLUMN :]


def count_output_spikes(spike_trains: SpikeCounts, weights: SpikeCounts) -> SpikeCounts:
    """Return the total number of spikes that each neuron of the last layer sends."""
    return np.asarray(compute_output_spikes(spike_trains, weights).sum(axis=0))


def learn_hebbian_weights(examples: Sequence[SpikeCounts]) -> SpikeCounts:
    """Present `examples` in order, and return the learned weights.

    A weight grows by 1 once both ends of its synapse have fired together in `_HEBBIAN_STEP_FRACTION` of all
    steps. Weights are capped, since a stronger synapse makes its target fire longer, and so would grow without
    bound.
    """
    weights = create_initial_weights(examples[0].shape[1])
    system = build_snp_network(examples[0].shape[1] // TRAINS_PER_COLUMN, weights)
    coincidences = np.zeros_like(weights)
    coincidences_per_increment = _HEBBIAN_STEP_FRACTION * sum(map(len, examples))

    def update_weights(current_weights: SpikeCounts, source_fired: BoolArray, target_fired: BoolArray) -> SpikeCounts:
        coincidences[:] += (source_fired & target_fired)[: len(weights)]
        return np.concatenate(
            [
                np.minimum(1 + coincidences // coincidences_per_increment, _MAX_WEIGHT).astype(np.int64),
                current_weights[len(weights) :],
            ]
        )

    for trains in examples:
        system.run_until_halted(trains, update_weights)
    return system.weights[: len(weights)]


def build_snp_network(column_count: int, weights: SpikeCounts) -> SnpSystem:
    """Return the network. Neurons are numbered layer by layer, and the learned synapses come first."""
    input_width, output_width = column_count * TRAINS_PER_COLUMN, column_count * _OUTPUTS_PER_COLUMN
    module_2_last_layer, module_3_start = _LAYER_COUNT * input_width, (_LAYER_COUNT + 1) * input_width
    # An input neuron consumes its two spikes to create a synapse to module 2, and then relays its input.
    input_neurons = [
        Neuron(
            (
                PlasticityRule(SpikeCondition(2), 2, SynapseChange.CREATE, 1, (input_width + index,)),
                FiringRule(SpikeCondition(1)),
            ),
            spikes=2,
        )
        for index in range(input_width)
    ]
    learned_synapses = [
        (
            module_2_last_layer + column * TRAINS_PER_COLUMN + source,
            module_3_start + column * _OUTPUTS_PER_COLUMN + target,
        )
        for column in range(column_count)
        for source, target in _LEARNED_SYNAPSES
    ]
    synapses = [(*ends, weight) for ends, weight in zip(learned_synapses, weights.tolist(), strict=True)]
    synapses += [(source, source + input_width, 1) for source in range(input_width, module_2_last_layer)]
    synapses += [
        (source, source + output_width, 1)
        for source in range(module_3_start, module_3_start + (_LAYER_COUNT - 1) * output_width)
    ]
    return SnpSystem(input_neurons + [Neuron((_RELAY_RULE,))] * (_LAYER_COUNT * (input_width + output_width)), synapses)
