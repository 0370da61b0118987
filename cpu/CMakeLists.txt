find_package(hwy 1.0 REQUIRED)

add_library(talweg_cpu OBJECT
  banded_gram.cpp
  batch_passes.cpp
  cholesky.cpp
  column_ranges.cpp
  copied_rows.cpp
  cpu_backend.cpp
  cpu_rows.cpp
  extended_passes.cpp
  host_maths.cpp
  instruction_set.cpp
  label_rows.cpp
  level_passes.cpp
  passes.cpp
  plain_steps.cpp
  row_kernel.cpp
  row_passes.cpp
  row_terms.cpp
  sparse_passes.cpp
  term_tiles.cpp
  kernels/batch.cpp
  kernels/cross.cpp
  kernels/dense.cpp
  kernels/extended.cpp
  kernels/narrow.cpp
  kernels/sparse.cpp
  kernels/steps.cpp
  kernels/sweep.cpp
  kernels/term_groups.cpp)
# Only Highway's headers are used: see instruction_set.cpp.
target_include_directories(talweg_cpu SYSTEM PRIVATE
  $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(talweg_cpu PRIVATE talweg_settings Eigen3::Eigen OpenMP::OpenMP_CXX)

# The kernels keep arrays of vectors, which scalable targets do not allow.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(kernel_targets "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_EMU128|HWY_SCALAR))")
else()
  set(kernel_targets "HWY_DISABLED_TARGETS=(~(HWY_NEON|HWY_EMU128|HWY_SCALAR))" HWY_COMPILE_ONLY_STATIC)
endif()
target_compile_definitions(talweg_cpu PRIVATE
  ${kernel_targets} HWY_DISABLE_PCLMUL_AES HWY_IS_DEBUG_BUILD=0)
