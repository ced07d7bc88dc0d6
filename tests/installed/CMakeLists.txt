cmake_minimum_required(VERSION 3.18)
project(installed CXX)

find_package(NvtxMetrics REQUIRED)
add_executable(cpu_time cpu_time.cpp)
target_link_libraries(cpu_time NvtxMetrics::NvtxMetrics)
