if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # The driver compiles the virtual one for any other card from Turing on.
  set(CMAKE_CUDA_ARCHITECTURES "75-virtual;90-real" CACHE STRING "GPU architectures")
endif()
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${nvcc_program} CACHE FILEPATH "nvcc")
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)

file(GLOB cuda_sources CONFIGURE_DEPENDS *.cu)
add_library(talweg_cuda MODULE ${cuda_sources} pack.cpp)
# nvcc stops at C++20, and so must the headers that it reads.
set_target_properties(talweg_cuda PROPERTIES
  CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(talweg_cuda PRIVATE talweg_settings CUDA::cublas OpenMP::OpenMP_CXX)
target_link_options(talweg_cuda PRIVATE $<HOST_LINK:LINKER:--no-undefined>)
# Fusing a * b + c would break double-double arithmetic. Line numbers are for the sanitizers.
target_compile_options(talweg_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-lineinfo>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers>")
# Elsewhere, the kernels are Thrust's.
set_property(SOURCE quadratic.cu rows.cu PROPERTY COMPILE_OPTIONS -Xptxas=--warn-on-spills)
if(TALWEG_WARNINGS_AS_ERRORS)
  target_compile_options(talweg_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()
set_property(SOURCE cuda_backend.cu PROPERTY COMPILE_DEFINITIONS TALWEG_BUILD_ID="${talweg_build_id}")
# Nothing links the module, so building the command would otherwise leave it out.
add_dependencies(talweg_cli talweg_cuda)
