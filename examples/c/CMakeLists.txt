cmake_minimum_required(VERSION 3.21)
project(first_fault C)

find_package(onnxray REQUIRED)
add_executable(first_fault first_fault.c)
target_link_libraries(first_fault PRIVATE onnxray::onnxray)
