set(MODULE_NAME ThyroidUS)

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS
    ${MODULE_NAME}.py
    ${MODULE_NAME}Lib/__init__.py
    ${MODULE_NAME}Lib/logic.py
    ${MODULE_NAME}Lib/panel_types.py
    ${MODULE_NAME}Lib/scene/__init__.py
    ${MODULE_NAME}Lib/scene/calibration.py
    ${MODULE_NAME}Lib/scene/contour_editor.py
    ${MODULE_NAME}Lib/scene/drag_prompt.py
    ${MODULE_NAME}Lib/scene/exam.py
    ${MODULE_NAME}Lib/scene/exam_images.py
    ${MODULE_NAME}Lib/scene/exam_review.py
    ${MODULE_NAME}Lib/scene/frames.py
    ${MODULE_NAME}Lib/scene/sequences.py
    ${MODULE_NAME}Lib/scene/source_files.py
    ${MODULE_NAME}Lib/sections/__init__.py
    ${MODULE_NAME}Lib/sections/axes.py
    ${MODULE_NAME}Lib/sections/calibration.py
    ${MODULE_NAME}Lib/sections/cine.py
    ${MODULE_NAME}Lib/sections/drag_button.py
    ${MODULE_NAME}Lib/sections/follow_up.py
    ${MODULE_NAME}Lib/sections/gland.py
    ${MODULE_NAME}Lib/sections/other_plane.py
    ${MODULE_NAME}Lib/sections/sizes.py
    ${MODULE_NAME}Lib/sections/thumbnails.py
    ${MODULE_NAME}Lib/sections/worksheet.py
    ${MODULE_NAME}Lib/self_test.py
    ${MODULE_NAME}Lib/table_rows.py
    ${MODULE_NAME}Lib/tasks.py
    ${MODULE_NAME}Lib/ultrasound_data.py
    ${MODULE_NAME}Lib/widget.py
  RESOURCES
    Resources/Icons/${MODULE_NAME}.svg
    Resources/UI/${MODULE_NAME}.ui
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
