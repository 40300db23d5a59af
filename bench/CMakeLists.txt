add_executable(bench_kernel kernel.c)
target_include_directories(bench_kernel PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(bench_kernel PRIVATE onnxray_static)
