"""A Slicer plot of each lesion's long axis over all visits."""

from typing import Any

import slicer
import vtk

from lesioncad.report.history import LONG_AXIS_TITLE, SizeChart
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.slicer_common.scene.volumes import MrmlNode

CHART_ROLE = "HistoryChart"
_CONTENT_ATTRIBUTE = "LesionCAD.Content"


def updateHistoryPlot(case: CaseNode[Any, Any], chart: SizeChart) -> MrmlNode:
    """Return the case's chart node with one series for each lesion. It is not modified if it already shows `chart`."""
    chartNode = case.getOrCreateNode(CHART_ROLE, "vtkMRMLPlotChartNode", f"{case.name} history")
    if chartNode.GetAttribute(_CONTENT_ATTRIBUTE) == repr(chart):
        return chartNode
    for index in range(len(chart.series), chartNode.GetNumberOfPlotSeriesNodes()):
        case.removeNode(f"HistorySeries{index}")
    chartNode.RemoveAllPlotSeriesNodeIDs()
    tableNode = case.getOrCreateNode("HistoryTable", "vtkMRMLTableNode", f"{case.name} history")
    tableNode.SetAndObserveTable(_createTable(chart))
    for index, series in enumerate(chart.series):
        seriesNode = case.getOrCreateNode(f"HistorySeries{index}", "vtkMRMLPlotSeriesNode", series.name)
        seriesNode.SetName(f"{series.name} (mm)")  # The lesion's ruler has the plain name.
        seriesNode.SetPlotType(slicer.vtkMRMLPlotSeriesNode.PlotTypeScatter)
        seriesNode.SetAndObserveTableNodeID(tableNode.GetID())
        seriesNode.SetXColumnName(tableNode.GetColumnName(2 * index))
        seriesNode.SetYColumnName(tableNode.GetColumnName(2 * index + 1))
        seriesNode.SetColor(*series.colour)
        chartNode.AddAndObservePlotSeriesNodeID(seriesNode.GetID())
    chartNode.SetXAxisTitle(chart.time_title)
    chartNode.SetYAxisTitle(LONG_AXIS_TITLE)
    chartNode.SetAttribute(_CONTENT_ATTRIBUTE, repr(chart))
    return chartNode


def _createTable(chart: SizeChart) -> Any:
    """Return two columns for each series. A shorter series repeats its last point, since columns have one length."""
    table = vtk.vtkTable()
    for series in chart.series:
        for title, values in ((chart.time_title, series.times), (LONG_AXIS_TITLE, series.long_axes_mm)):
            column = vtk.vtkDoubleArray()
            column.SetName(f"{series.name}: {title}")
            for rowIndex in range(len(chart.visit_times)):
                column.InsertNextValue(values[min(rowIndex, len(values) - 1)])
            table.AddColumn(column)
    return table
