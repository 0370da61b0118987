# A module, so that the ordinary command starts without MPI's libraries.
add_library(talweg_mpi MODULE mpi_ranks.cpp)
target_link_libraries(talweg_mpi PRIVATE talweg_settings MPI::MPI_CXX)
target_compile_definitions(talweg_mpi PRIVATE TALWEG_BUILD_ID="${talweg_build_id}")
add_dependencies(talweg_cli talweg_mpi)
