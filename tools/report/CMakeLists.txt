file(GLOB report_sources CONFIGURE_DEPENDS *.cpp)
add_library(talweg_report OBJECT ${report_sources})
talweg_unite(talweg_report)
target_link_libraries(talweg_report PUBLIC talweg talweg_settings fmt::fmt OpenMP::OpenMP_CXX)
