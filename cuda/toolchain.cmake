# Enables CUDA, for the architectures that CUDAARCHS or CMAKE_CUDA_ARCHITECTURES names, or else for a
# package's.
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${nvcc_program} CACHE FILEPATH "nvcc")
endif()
set(for_a_package OFF)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(for_a_package ON)
endif()
enable_language(CUDA)

if(for_a_package)
  # A driver that is older than the toolkit runs machine code but refuses PTX, so each common card
  # has its own. For any later card, the driver compiles the PTX of 90.
  set(architectures 75-real 80-real 86-real 89-real 90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 120-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPU architectures" FORCE)
endif()
