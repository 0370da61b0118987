add_library(talweg_bench MODULE EXCLUDE_FROM_ALL bridge.cpp)
target_link_libraries(talweg_bench PRIVATE talweg talweg_settings nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
