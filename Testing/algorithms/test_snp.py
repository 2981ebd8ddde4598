"""Small systems whose runs can be traced step by step."""

import numpy as np
import pytest

from lesioncad.algorithms import snp_network
from lesioncad.algorithms.snp import (
    ANY_SPIKES,
    FiringRule,
    ForgettingRule,
    Neuron,
    PlasticityRule,
    SnpSystem,
    SpikeCondition,
    SynapseChange,
)

RELAY, SINK = Neuron((FiringRule(ANY_SPIKES),)), Neuron(())


def get_firing_steps(sent, neuron):
    return np.flatnonzero(sent[:, neuron]).tolist()


def get_synapse_targets(system, source):
    return sorted(system.targets[(system.sources == source) & (system.weights > 0)].tolist())


@pytest.mark.parametrize(
    ("condition", "accepted"),
    [
        (SpikeCondition(2), [2]),
        (ANY_SPIKES, [1, 2, 3, 4, 5, 6]),
        (SpikeCondition(1, 2), [1, 3, 5]),
        (SpikeCondition(3, 3), [3, 6]),
    ],
)
def test_a_condition_accepts_its_regular_language(condition, accepted):
    system = SnpSystem([Neuron((FiringRule(condition),), spikes) for spikes in range(7)], [])
    assert np.flatnonzero(system.run_step()).tolist() == accepted


def test_spikes_cross_one_synapse_a_step_until_none_is_left():
    system = SnpSystem([Neuron(RELAY.rules, spikes=2), RELAY, SINK], [(0, 1, 1), (1, 2, 1)])
    sent = system.run_until_halted()
    assert get_firing_steps(sent, 0) == [0, 1]
    assert get_firing_steps(sent, 1) == [1, 2]
    assert system.spikes.tolist() == [0, 0, 2]


def test_a_synapse_multiplies_what_a_rule_produces_by_its_weight():
    system = SnpSystem(
        [Neuron((FiringRule(SpikeCondition(3), 3, produce=2),), spikes=3), SINK, SINK], [(0, 1, 1), (0, 2, 4)]
    )
    system.run_until_halted()
    assert system.spikes.tolist() == [0, 2, 8]


def test_a_rule_needs_as_many_spikes_as_it_consumes():
    system = SnpSystem([Neuron((FiringRule(ANY_SPIKES, consume=2),), spikes=5)], [])
    assert get_firing_steps(system.run_until_halted(), 0) == [0, 1]
    assert system.spikes.tolist() == [1]


def test_a_delayed_neuron_is_closed_and_loses_what_arrives():
    # It starts at step 0 and is closed in steps 0 and 1. Of three spikes sent to it, only step 2's gets in.
    delayed = Neuron((FiringRule(SpikeCondition(1), delay=2),), spikes=1)
    system = SnpSystem([Neuron(RELAY.rules, spikes=3), delayed, SINK], [(0, 1, 1), (1, 2, 1)])
    assert get_firing_steps(system.run_until_halted(), 1) == [2, 5]
    assert system.spikes.tolist() == [0, 0, 2]


def test_forgetting_makes_an_exclusive_or():
    gate = Neuron((FiringRule(SpikeCondition(1)), ForgettingRule(2)))
    system = SnpSystem([RELAY, RELAY, gate], [(0, 2, 1), (1, 2, 1)])
    sent = system.run_until_halted(np.array([[0, 0], [0, 1], [1, 1], [1, 0]]))
    assert sent[2:6, 2].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(("first", "second"), [(5, 3), (7, 7), (12, 0), (15, 1)])
def test_three_neurons_add_binary_numbers(first, second):
    # One spike is a 1; two are a 0 and leave a carry; three are a 1 and leave a carry.
    adder = Neuron(
        (
            FiringRule(SpikeCondition(1)),
            FiringRule(SpikeCondition(2), produce=0),
            FiringRule(SpikeCondition(3), consume=2),
        )
    )
    bits = np.array([[first >> bit & 1, second >> bit & 1] for bit in range(4)])
    sent = SnpSystem([RELAY, RELAY, adder], [(0, 2, 1), (1, 2, 1)]).run_until_halted(bits)
    assert sum(1 << (step - 2) for step in get_firing_steps(sent, 2)) == first + second


def test_a_created_synapse_carries_later_spikes():
    creator = Neuron(
        (PlasticityRule(SpikeCondition(3), 2, SynapseChange.CREATE, 2, (1, 2)), FiringRule(SpikeCondition(1))), spikes=3
    )
    system = SnpSystem([creator, SINK, SINK], [(0, 1, 3)])
    system.run_until_halted()
    assert system.spikes.tolist() == [0, 3, 1]


def test_a_deleted_synapse_carries_nothing():
    deleter = Neuron(
        (PlasticityRule(SpikeCondition(2), 1, SynapseChange.DELETE, 1, (1,)), FiringRule(SpikeCondition(1))), spikes=2
    )
    system = SnpSystem([deleter, SINK, SINK], [(0, 1, 1), (0, 2, 1)])
    system.run_until_halted()
    assert system.spikes.tolist() == [0, 0, 1]


def test_targets_are_random_when_more_synapses_qualify_than_the_rule_creates():
    target_sets = set()
    for seed in range(20):
        system = SnpSystem(
            [Neuron((PlasticityRule(SpikeCondition(1), 1, SynapseChange.CREATE, 2, (1, 2, 3)),), 1), *[SINK] * 3],
            [],
            seed,
        )
        system.run_until_halted()
        target_sets.add(tuple(get_synapse_targets(system, 0)))
    assert target_sets == {(1, 2), (1, 3), (2, 3)}


@pytest.mark.parametrize(
    ("change", "synapses", "expected"),
    [(SynapseChange.CREATE_THEN_DELETE, [], [[1], []]), (SynapseChange.DELETE_THEN_CREATE, [(0, 1, 1)], [[], [1]])],
)
def test_a_double_change_takes_two_steps_in_which_no_other_rule_is_used(change, synapses, expected):
    system = SnpSystem(
        [Neuron((PlasticityRule(SpikeCondition(2), 1, change, 1, (1,)), FiringRule(SpikeCondition(1))), 2), SINK],
        synapses,
    )
    for targets in expected:
        assert not system.run_step().any()
        assert get_synapse_targets(system, 0) == targets
    assert system.run_step()[0] == 1


def test_a_learned_weight_applies_to_the_next_spike():
    # Both fire in steps 1 and 2, so the three spikes cross at weights 1, 1 and 2, and the weight ends at 3.
    system = SnpSystem([Neuron(RELAY.rules, spikes=3), RELAY], [(0, 1, 1)])
    sent = system.run_until_halted(learning_rule=lambda weights, source, target: weights + (source & target))
    assert sent[:, 1].sum() == 4
    assert system.weights.tolist() == [3]


def test_a_system_that_never_halts_raises_at_max_steps():
    with pytest.raises(RuntimeError, match="not halted"):
        SnpSystem([Neuron(RELAY.rules, spikes=1), RELAY], [(0, 1, 1), (1, 0, 1)]).run_until_halted(max_steps=50)


def test_the_papers_network_creates_its_input_synapses_in_the_first_step():
    system = snp_network.build_snp_network(1, snp_network.create_initial_weights(3))
    assert len(system.spikes) == 3 + 4 * 3 + 4 * 5
    assert get_synapse_targets(system, 0) == []
    system.run_step()
    assert [get_synapse_targets(system, neuron) for neuron in range(3)] == [[3], [4], [5]]


def test_output_neurons_count_each_train_alone_and_with_its_neighbour():
    trains = np.random.default_rng(0).integers(2, size=(12, 6))
    a, b, c, d, e, f = trains.sum(axis=0)
    counts = snp_network.count_output_spikes(trains, snp_network.create_initial_weights(6))
    assert counts.tolist() == [a, a + b, b, b + c, c, d, d + e, e, e + f, f]


def test_only_synapses_whose_ends_fire_together_grow():
    first_train_only = np.tile([1, 0, 0], (12, 1))
    assert snp_network.learn_hebbian_weights([first_train_only] * 5).tolist() == [2, 2, 1, 1, 1, 1, 1]
