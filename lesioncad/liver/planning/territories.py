"""Which parenchyma a vein serves, and which of it a resection disconnects from the vein's trunk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from lesioncad.images.grid import FloatArray
from lesioncad.liver.planning.liver_points import SPACING_MM, LiverPoints

MIN_VEIN_FRACTION = 0.02
"""A coarse voxel with more vein than this is a node of the tree, so that thin branches stay connected."""
_TRUNK_RADIUS_MM = 6.0
_FULL_CONNECTIVITY = np.ones((3, 3, 3))


class VeinTerritories:
    """A vein as a graph of coarse voxels. Each point of the liver belongs to the nearest of them."""

    def __init__(self, points: LiverPoints, vein_fraction: FloatArray, regions: NDArray[Any] | None = None) -> None:
        """`vein_fraction` and the label map `regions` are on `points.grid`. A territory stays within its region."""
        is_node = vein_fraction > MIN_VEIN_FRACTION
        self.nodes_kji = np.argwhere(is_node)
        self.nodes_lps_mm = points.grid.map_kji_to_lps(self.nodes_kji).astype(np.float32)
        self._edges = _list_neighbour_pairs(self.nodes_kji)
        self._is_trunk = _find_trunk(is_node, vein_fraction > 0.5, points.in_liver)[is_node]
        self._is_intrahepatic = points.in_liver[is_node] & ~self._is_trunk
        self._is_connected = self._find_connected(np.ones(len(self.nodes_kji), bool))
        self._nearest_node = _find_nearest(self.nodes_kji, self._is_connected, points.kji)
        if regions is not None:
            point_regions, node_regions = points.to_field(regions), regions[is_node] * self._is_connected
            for region in np.unique(node_regions[node_regions > 0]):
                in_region = point_regions == region
                self._nearest_node[in_region] = _find_nearest(
                    self.nodes_kji, node_regions == region, points.kji[in_region]
                )

    def find_disconnected_points(self, is_node_resected: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return, for each liver point, whether its branch is resected or cut off. The trunk is never resected."""
        is_node_connected = self._find_connected(~(is_node_resected & self._is_intrahepatic))
        is_point_connected: NDArray[np.bool_] = is_node_connected[self._nearest_node]
        return ~is_point_connected

    def _find_connected(self, is_kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
        first, second = self._edges[:, is_kept[self._edges].all(0)]
        graph = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(len(is_kept),) * 2)
        components = connected_components(graph, directed=False)[1]
        return np.isin(components, components[self._is_trunk])


def _find_nearest(nodes_kji: NDArray[Any], is_candidate: NDArray[np.bool_], points_kji: NDArray[Any]) -> NDArray[Any]:
    nearest = KDTree(nodes_kji[is_candidate], balanced_tree=False).query(points_kji, eps=0.1)[1]
    return np.asarray(np.flatnonzero(is_candidate)[nearest], np.int32)


def _find_trunk(is_node: NDArray[np.bool_], lumen: NDArray[np.bool_], in_liver: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the part of the vein that is thick or outside the liver, and that contains its thickest point."""
    radius_mm = ndimage.distance_transform_edt(lumen, SPACING_MM) + is_node
    is_thick = ndimage.binary_dilation(radius_mm > _TRUNK_RADIUS_MM + SPACING_MM, iterations=4, mask=is_node)
    # The root is preferably outside the liver.
    root_kji = np.unravel_index((radius_mm * np.where(in_liver, 0.6, 1)).argmax(), radius_mm.shape)
    is_candidate = is_thick | (is_node & ~in_liver)
    is_candidate[root_kji] = True
    components = ndimage.label(is_candidate, _FULL_CONNECTIVITY)[0]
    return np.asarray(components == components[root_kji])


def _list_neighbour_pairs(nodes_kji: NDArray[np.intp]) -> NDArray[np.int32]:
    """Return the indices, shaped (2, pairs), of nodes that touch."""
    return np.asarray(KDTree(nodes_kji).query_pairs(1.8, output_type="ndarray").T, np.int32)
