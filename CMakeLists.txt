cmake_minimum_required(VERSION 3.20.6)

project(LesionCAD)

set(EXTENSION_CATEGORY "Quantification")
set(EXTENSION_CONTRIBUTORS "The LesionCAD contributors")
set(EXTENSION_DESCRIPTION "Segments and measures lung nodules and liver tumours on CT and thyroid nodules on ultrasound, with guideline categories and a report. Runs offline, without a GPU. Research software, not a medical device. The liver and lung lobe models are for non-commercial use.")
set(EXTENSION_DEPENDS "NA")

# Written by Utilities/catalogue.py, in full: the Extensions Index reads these lines as text, without CMake.
set(EXTENSION_HOMEPAGE "https://url-not-set.invalid/SlicerLesionCAD")
set(EXTENSION_ICONURL "https://url-not-set.invalid/SlicerLesionCAD/raw/main/Resources/LesionCAD.png")
set(EXTENSION_SCREENSHOTURLS "https://url-not-set.invalid/SlicerLesionCAD/raw/main/Resources/Screenshots/nodulecad-findings.png https://url-not-set.invalid/SlicerLesionCAD/raw/main/Resources/Screenshots/liverseg-findings.png https://url-not-set.invalid/SlicerLesionCAD/raw/main/Resources/Screenshots/thyroidus-findings.png")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(NoduleCAD)
add_subdirectory(LiverSeg)
add_subdirectory(ThyroidUS)

# The shared package goes beside the modules. It has no entry file, so Slicer does not take it for a module.
file(GLOB_RECURSE package_scripts RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS lesioncad/*.py)
file(GLOB_RECURSE package_data RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
  lesioncad/*.css lesioncad/*.html lesioncad/*.json lesioncad/*.npz lesioncad/*.onnx lesioncad/*.typed lesioncad/*.ui
  lesioncad/*.ttc lesioncad/*.license lesioncad/*.typ
  )
slicerMacroBuildScriptedModule(NAME LesionCADPackage SCRIPTS ${package_scripts} RESOURCES ${package_data})

set(EXTENSION_LICENSE_FILE ${PROJECT_SOURCE_DIR}/LICENSE)
set(EXTENSION_README_FILE ${PROJECT_SOURCE_DIR}/README.md)
install(
  FILES LICENSE NOTICE
  DESTINATION ${Slicer_INSTALL_ROOT}${Slicer_BUNDLE_EXTENSIONS_LOCATION}${Slicer_SHARE_DIR}
  COMPONENT RuntimeLibraries
  )

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
