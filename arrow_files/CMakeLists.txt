# A module, since Arrow's libraries are large, slow to load and often absent.
# An older Arrow counts as absent, so that it cannot break the build.
set(oldest_arrow 15)
find_package(Parquet CONFIG QUIET)
if(Parquet_FOUND AND Parquet_VERSION VERSION_GREATER_EQUAL oldest_arrow)
  set(arrow_libraries Parquet::parquet_shared Arrow::arrow_shared)
else()
  # The pyarrow wheel has the same libraries, with their headers.
  find_program(arrow_python NAMES python3 HINTS ${PROJECT_SOURCE_DIR}/.venv-test/bin NO_CACHE)
  if(Python_EXECUTABLE)
    set(arrow_python ${Python_EXECUTABLE})
  endif()
  execute_process(COMMAND ${arrow_python} -c
    "import pyarrow as pa; assert pa.cpp_version_info.major >= ${oldest_arrow}; print(pa.__path__[0])"
    OUTPUT_VARIABLE pyarrow_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  file(GLOB arrow_libraries ${pyarrow_folder}/libparquet.so.* ${pyarrow_folder}/libarrow.so.*)
  if(NOT pyarrow_folder OR NOT arrow_libraries)
    message(STATUS "No Arrow or pyarrow ${oldest_arrow} or later was found, so this build reads no Parquet")
    return()
  endif()
endif()

add_library(talweg_arrow MODULE arrow_module.cpp)
target_link_libraries(talweg_arrow PRIVATE talweg_settings ${arrow_libraries})
target_compile_definitions(talweg_arrow PRIVATE TALWEG_BUILD_ID="${talweg_build_id}")
if(pyarrow_folder)
  target_include_directories(talweg_arrow SYSTEM PRIVATE ${pyarrow_folder}/include)
  set_target_properties(talweg_arrow PROPERTIES INSTALL_RPATH ${pyarrow_folder})
endif()
add_dependencies(talweg_cli talweg_arrow)
