include(toolchain.cmake)
find_package(CUDAToolkit 12 REQUIRED)

file(GLOB cuda_sources CONFIGURE_DEPENDS *.cu)
add_library(talweg_cuda MODULE ${cuda_sources} libraries.cpp pack.cpp)
# nvcc stops at C++20, and so must the headers that it reads.
set_target_properties(talweg_cuda PROPERTIES
  CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
# NVIDIA's libraries are sought where pip puts them beside the package, then in the toolkit that built
# the module, and then in the usual one.
set(pip_folders cu${CUDAToolkit_VERSION_MAJOR})
if(CUDAToolkit_VERSION_MAJOR EQUAL 12)
  set(pip_folders cublas cusolver)
endif()
list(TRANSFORM pip_folders REPLACE ".+" "$ORIGIN/../../nvidia/\\0/lib")
set_property(TARGET talweg_cuda APPEND PROPERTY INSTALL_RPATH
  ${pip_folders} $<TARGET_FILE_DIR:CUDA::cublas> /usr/local/cuda/lib64)
target_link_libraries(talweg_cuda PRIVATE talweg_settings CUDA::cublas OpenMP::OpenMP_CXX
  ${CMAKE_DL_LIBS})
target_link_options(talweg_cuda PRIVATE $<HOST_LINK:LINKER:--no-undefined>)
# Fusing a * b + c would break double-double arithmetic. Line numbers are for the sanitizers.
target_compile_options(talweg_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-lineinfo>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers>")
list(FILTER cuda_sources EXCLUDE REGEX row_store)  # Most of its kernels are Thrust's.
set_property(SOURCE ${cuda_sources} PROPERTY COMPILE_OPTIONS -Xptxas=--warn-on-spills)
if(TALWEG_WARNINGS_AS_ERRORS)
  target_compile_options(talweg_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()
set_property(SOURCE cuda_backend.cu PROPERTY COMPILE_DEFINITIONS TALWEG_BUILD_ID="${talweg_build_id}")
# Nothing links the module, so building the command would otherwise leave it out.
add_dependencies(talweg_cli talweg_cuda)
