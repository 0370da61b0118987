# What every target of the project is compiled with.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Or CMake pads the path with empty entries, which make the loader search the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

find_program(ccache_program ccache)
if(ccache_program AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${ccache_program})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

# Compiles a target's sources a folder at a time, which reads each large header far fewer times.
function(talweg_unite target)
  if(NOT TALWEG_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
  endforeach()
endfunction()

add_library(talweg_settings INTERFACE)
target_include_directories(talweg_settings INTERFACE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(talweg_settings INTERFACE EIGEN_DONT_PARALLELIZE)
# Contracting a * b + c would break double-double arithmetic.
set(host_flags -ffp-contract=off -fno-math-errno -Wall -Wextra -Werror=switch -Wpedantic -Wshadow
  -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  list(APPEND host_flags -Wno-restrict)  # GCC 12 misreports "text" + std::string.
endif()
if(TALWEG_WARNINGS_AS_ERRORS)
  list(APPEND host_flags -Werror)
endif()
if(TALWEG_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  list(APPEND host_flags ${sanitizers} -O1 -g1 -D_GLIBCXX_ASSERTIONS)
  target_link_options(talweg_settings INTERFACE ${sanitizers})
endif()
target_compile_options(talweg_settings INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>")

# A module is loaded only by a library built from the same version of the seam.
file(GLOB seam_files ${PROJECT_SOURCE_DIR}/include/talweg/backend/*)
list(APPEND seam_files ${PROJECT_SOURCE_DIR}/core/table/arrow/record_batches.hpp)
foreach(header IN ITEMS error loss ranks matrix_view)
  list(APPEND seam_files ${PROJECT_SOURCE_DIR}/include/talweg/${header}.hpp)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${seam_files})
set(seam_hashes "")
foreach(file IN LISTS seam_files)
  file(SHA256 ${file} hash)
  string(SHA256 seam_hashes "${seam_hashes}${hash}")
endforeach()
string(SUBSTRING ${seam_hashes} 0 12 seam_hash)
set(talweg_build_id ${PROJECT_VERSION}-${seam_hash})
