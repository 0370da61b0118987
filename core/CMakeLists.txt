find_package(Boost 1.74 REQUIRED CONFIG)
find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS *.cpp)
add_library(talweg SHARED ${core_sources})
add_library(talweg::talweg ALIAS talweg)
talweg_unite(talweg)
target_include_directories(talweg PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(talweg PUBLIC cxx_std_23)
target_link_libraries(talweg PRIVATE
  talweg_settings talweg_cpu Boost::headers Eigen3::Eigen FastFloat::fast_float fmt::fmt
  nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX PkgConfig::utf8proc ZLIB::ZLIB ${CMAKE_DL_LIBS})
# Where GNU libiconv is installed, as with conda, its header hides the C library's.
find_library(iconv_library iconv)
if(iconv_library)
  target_link_libraries(talweg PRIVATE ${iconv_library})
endif()
target_link_options(talweg PRIVATE LINKER:-Bsymbolic-functions)
if(NOT TALWEG_FUZZ)  # Clang leaves its sanitizers' symbols to the program.
  target_link_options(talweg PRIVATE LINKER:--no-undefined)
endif()
set_property(SOURCE base/modules.cpp dataset/backends.cpp PROPERTY COMPILE_DEFINITIONS
  TALWEG_BUILD_ID="${talweg_build_id}" TALWEG_VERSION="${PROJECT_VERSION}")
