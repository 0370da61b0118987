# The sources in cuda/, compiled by the host compiler against the toolkit's real headers.
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context)

file(GLOB cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cuda/*.cu)
set(device_sources ${cuda_sources} flawed_kernels.cpp)
set_source_files_properties(${device_sources} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "-include;${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp")

add_library(talweg_standin SHARED ${device_sources} blas.cpp memory.cpp runtime.cpp scheduler.cpp
  streams.cpp ${PROJECT_SOURCE_DIR}/cuda/pack.cpp)
set_target_properties(talweg_standin PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_include_directories(talweg_standin SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
foreach(folder IN LISTS CUDAToolkit_INCLUDE_DIRS)
  if(EXISTS ${folder}/cccl)
    target_include_directories(talweg_standin SYSTEM PRIVATE ${folder}/cccl)
  endif()
endforeach()
target_compile_definitions(talweg_standin PRIVATE
  THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP TALWEG_BUILD_ID="${talweg_build_id}")
target_link_libraries(talweg_standin PRIVATE
  talweg_settings Boost::context Eigen3::Eigen OpenMP::OpenMP_CXX)
target_link_options(talweg_standin PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic)
# As source options, these come after the settings' own. Thrust forms references from null.
set_property(SOURCE ${device_sources} APPEND PROPERTY COMPILE_OPTIONS
  -Wno-unknown-pragmas $<$<BOOL:${TALWEG_SANITIZE}>:-fno-sanitize=null>)
