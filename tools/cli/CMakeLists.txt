find_package(CLI11 REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)
add_executable(talweg_cli ${cli_sources})
talweg_unite(talweg_cli)
set_target_properties(talweg_cli PROPERTIES OUTPUT_NAME talweg)
target_link_libraries(talweg_cli PRIVATE
  talweg talweg_settings fmt::fmt OpenMP::OpenMP_CXX CLI11::CLI11 FastFloat::fast_float)
