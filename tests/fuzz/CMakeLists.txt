# It is compiled in any build, so that it is linted and keeps up with the API.
add_library(talweg_fuzz_readers OBJECT readers.cpp)
target_link_libraries(talweg_fuzz_readers PUBLIC talweg talweg_settings fmt::fmt nlohmann_json::nlohmann_json)
if(TALWEG_FUZZ)
  target_compile_options(talweg PRIVATE -fsanitize=fuzzer-no-link)
  add_executable(talweg_fuzz)
  target_link_libraries(talweg_fuzz PRIVATE talweg_fuzz_readers)
  target_link_options(talweg_fuzz PRIVATE -fsanitize=fuzzer)
endif()
