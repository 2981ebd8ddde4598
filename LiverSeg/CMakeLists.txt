set(MODULE_NAME LiverSeg)

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS
    ${MODULE_NAME}.py
    ${MODULE_NAME}Lib/__init__.py
    ${MODULE_NAME}Lib/anatomy_nodes.py
    ${MODULE_NAME}Lib/correction_section.py
    ${MODULE_NAME}Lib/drag_handles.py
    ${MODULE_NAME}Lib/logic.py
    ${MODULE_NAME}Lib/planning_section.py
    ${MODULE_NAME}Lib/resection_plane.py
    ${MODULE_NAME}Lib/self_test.py
    ${MODULE_NAME}Lib/table_rows.py
    ${MODULE_NAME}Lib/tasks.py
    ${MODULE_NAME}Lib/widget.py
  RESOURCES
    Resources/Icons/${MODULE_NAME}.svg
    Resources/UI/${MODULE_NAME}.ui
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
