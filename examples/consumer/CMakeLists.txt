cmake_minimum_required(VERSION 4.4)
project(fit_a_parabola LANGUAGES CXX)

find_package(talweg 0.1 REQUIRED)

add_executable(fit_a_parabola main.cpp)
target_link_libraries(fit_a_parabola PRIVATE talweg::talweg)
