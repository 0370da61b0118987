find_package(Boost 1.74 REQUIRED CONFIG)
find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS
  backend/*.cpp batch/*.cpp cli/*.cpp compare/*.cpp solve/*.cpp table/*.cpp support/*.cpp)
if(TALWEG_CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
  add_subdirectory(standin)
  file(GLOB cuda_test_sources CONFIGURE_DEPENDS cuda/*.cpp)
endif()

add_executable(talweg_tests ${test_sources} ${cuda_test_sources})
talweg_unite(talweg_tests)
target_link_libraries(talweg_tests PRIVATE
  talweg talweg_settings Boost::headers OpenMP::OpenMP_CXX fmt::fmt GTest::gmock GTest::gtest_main
  nlohmann_json::nlohmann_json)
# Optimising the tests would take longer than it saves.
target_compile_options(talweg_tests PRIVATE -O1)
add_dependencies(talweg_tests talweg_cli)
if(TALWEG_CUDA)
  target_link_libraries(talweg_tests PRIVATE talweg_standin)
  set_property(SOURCE support/backends.cpp PROPERTY COMPILE_DEFINITIONS TALWEG_HAS_STANDIN)
  add_dependencies(talweg_tests talweg_cuda)
endif()
file(COPY ${PROJECT_SOURCE_DIR}/examples/curve.csv DESTINATION ${PROJECT_BINARY_DIR}/share)

include(GoogleTest)
# Tests run side by side, where a thread that spins while it waits takes another test's core.
gtest_discover_tests(talweg_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
  PROPERTIES TIMEOUT 1800 ENVIRONMENT OMP_WAIT_POLICY=passive)
