find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind REQUIRED CONFIG)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE conversions.cpp device_arrays.cpp module.cpp)
target_link_libraries(_core PRIVATE talweg talweg_settings fmt::fmt OpenMP::OpenMP_CXX)
set_target_properties(_core PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/talweg INSTALL_RPATH $ORIGIN/lib)

# With these links, this folder of the build can go on PYTHONPATH.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/talweg)
file(GLOB package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} talweg/*.py*)
foreach(file IN LISTS package_files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${CMAKE_CURRENT_BINARY_DIR}/talweg/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${CMAKE_CURRENT_BINARY_DIR}/talweg/lib SYMBOLIC)
