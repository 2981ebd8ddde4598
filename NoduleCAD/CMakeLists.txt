set(MODULE_NAME NoduleCAD)

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS
    ${MODULE_NAME}.py
    ${MODULE_NAME}Lib/__init__.py
    ${MODULE_NAME}Lib/display.py
    ${MODULE_NAME}Lib/logic.py
    ${MODULE_NAME}Lib/panel_types.py
    ${MODULE_NAME}Lib/sections/__init__.py
    ${MODULE_NAME}Lib/sections/candidates.py
    ${MODULE_NAME}Lib/sections/exam.py
    ${MODULE_NAME}Lib/sections/lobes.py
    ${MODULE_NAME}Lib/sections/methods.py
    ${MODULE_NAME}Lib/sections/nodule.py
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
