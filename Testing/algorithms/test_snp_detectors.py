import numpy as np

from lesioncad.algorithms.snp_detectors import count_detector_spikes


def test_equal_spike_counts_in_another_order_give_other_outputs():
    burst, spread = np.array([[1, 1, 1, 0, 0, 0]]).T, np.array([[1, 0, 1, 0, 1, 0]]).T
    counts = count_detector_spikes([burst, spread], np.array([1]), np.array([5]))
    assert counts.tolist() == [[2, 0, 2, 0], [0, 0, 3, 0]]


def test_a_threshold_neuron_fires_only_on_its_synapses_pattern():
    first_alone, both = np.array([[1, 0], [1, 0]]), np.array([[1, 1], [1, 1]])
    counts = count_detector_spikes([first_alone, both], np.array([2, -1]), np.array([2]))
    assert counts[:, [2, 5]].tolist() == [[1, 1], [0, 0]]
