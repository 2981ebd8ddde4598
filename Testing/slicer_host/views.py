"""Slicer's three slice views and its 3D view, drawn off screen by the real displayable managers."""

import types
from contextlib import contextmanager

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

ORIENTATIONS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
VIEW_SIZE_PX = 440


class LayoutManager:
    layout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView

    def __init__(self, scene, application_logic):
        self._scene, self._application_logic = scene, application_logic
        self._logics = vtk.vtkCollection()
        self._interactors = {name: vtk.vtkGenericRenderWindowInteractor() for name in ORIENTATIONS}
        application_logic.SetSliceLogics(self._logics)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        for name, orientation in ORIENTATIONS.items():
            logic = slicer.vtkMRMLSliceLogic()
            logic.SetMRMLApplicationLogic(application_logic)
            logic.SetMRMLScene(scene)
            node = logic.AddSliceNode(name)
            node.SetDefaultOrientation(orientation)
            node.SetOrientation(orientation)
            self._logics.AddItem(logic)
        self._resize_slice_nodes()

    def mrmlSliceLogics(self):
        self._resize_slice_nodes()
        return self._logics

    def setLayout(self, layout):
        self.layout = layout

    def sliceViewNames(self):
        return tuple(ORIENTATIONS)

    def sliceWidget(self, name):
        """Return a stand-in with the view's interactor, which `PanelDriver.use_real_mouse_events` drives."""
        view = types.SimpleNamespace(interactor=lambda: self._interactors[name])
        return types.SimpleNamespace(sliceView=lambda: view)

    def resetThreeDViews(self):
        """Do nothing: each rendering of the 3D view has a new camera."""

    def _resize_slice_nodes(self):
        for logic in self._logics:
            logic.ResizeSliceNode(VIEW_SIZE_PX, VIEW_SIZE_PX)

    @contextmanager
    def _open_render_window(self, name):
        """Yield the render window of "Red", "Green", "Yellow" or "3D", and its displayable managers."""
        window, renderer = vtk.vtkRenderWindow(), vtk.vtkRenderer()
        window.SetOffScreenRendering(True)
        window.SetMultiSamples(0)
        window.SetSize(VIEW_SIZE_PX, VIEW_SIZE_PX)
        window.AddRenderer(renderer)
        interactor = vtk.vtkGenericRenderWindowInteractor()
        interactor.SetRenderWindow(window)
        managers = self._create_3d_managers(renderer) if name == "3D" else self._create_slice_managers(renderer, name)
        window.Render()
        try:
            yield window, managers
        finally:
            managers.SetMRMLDisplayableNode(None)

    def _render_view(self, name):
        with self._open_render_window(name) as (window, _create_managers):
            grabber = vtk.vtkWindowToImageFilter(input=window, read_front_buffer=False)
            grabber.Update()
        return np.flipud(
            vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars()).reshape(VIEW_SIZE_PX, VIEW_SIZE_PX, 3)
        )

    def _create_slice_managers(self, renderer, name):
        logic = self._application_logic.GetSliceLogicByLayoutName(name)
        if image := logic.GetImageDataConnection():
            mapper = vtk.vtkImageMapper(color_window=255, color_level=127.5, input_connection=image)
            renderer.AddViewProp(vtk.vtkActor2D(mapper=mapper))
        renderer.GetActiveCamera().ParallelProjectionOn()
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        return self._create_managers(factory, "2D", renderer, logic.GetSliceNode())

    def _create_3d_managers(self, renderer):
        view = self._scene.GetFirstNodeByClass("vtkMRMLViewNode") or self._scene.AddNewNodeByClass("vtkMRMLViewNode")
        managers = self._create_managers(
            slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(), "3D", renderer, view
        )
        renderer.SetBackground(0.62, 0.64, 0.82)
        renderer.GetActiveCamera().SetPosition(0, 500, 100)
        renderer.GetActiveCamera().SetViewUp(0, 0, 1)
        renderer.ResetCamera()
        return managers

    def _create_managers(self, factory, dimensions, renderer, view):
        factory.SetMRMLApplicationLogic(self._application_logic)
        for name in (f"vtkMRMLSegmentationsDisplayableManager{dimensions}", "vtkMRMLMarkupsDisplayableManager"):
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        managers = factory.InstantiateDisplayableManagers(renderer)
        managers.SetMRMLDisplayableNode(view)
        return managers
