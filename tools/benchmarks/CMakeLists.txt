add_library(talweg_bench MODULE EXCLUDE_FROM_ALL probes.cpp)
target_link_libraries(talweg_bench PRIVATE talweg talweg_settings OpenMP::OpenMP_CXX)

add_executable(talweg_device_bench EXCLUDE_FROM_ALL device_bench.cpp)
target_link_libraries(talweg_device_bench PRIVATE talweg talweg_settings fmt::fmt OpenMP::OpenMP_CXX)
