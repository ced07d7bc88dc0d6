# cmake -S examples/measure -B build -DNvtxMetrics_DIR="$PWD/cmake" && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(measure CXX)

find_package(NvtxMetrics REQUIRED)
find_path(CUDA_INCLUDE cuda.h PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include REQUIRED)
find_library(CUDA_DRIVER NAMES libcuda.so.1 cuda REQUIRED)

add_executable(measure measure.cpp)
target_include_directories(measure SYSTEM PRIVATE "${CUDA_INCLUDE}")
target_link_libraries(measure NvtxMetrics::NvtxMetrics "${CUDA_DRIVER}")
