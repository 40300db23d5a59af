# What the wheel holds beside the Python source.
find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)

file(GLOB binding_sources CONFIGURE_DEPENDS python/native/*.c)
python_add_library(_native MODULE ${binding_sources} USE_SABI 3.11 WITH_SOABI)
target_link_libraries(_native PRIVATE onnxray_static)
target_compile_options(_native PRIVATE -Wno-unused-parameter)

# The programs are in bin/ for the shell, and in the package, which cannot know where bin/ is.
install(TARGETS _native onnxray_command onnxray-worker DESTINATION onnxray)
install(TARGETS onnxray_command onnxray-worker DESTINATION ${SKBUILD_SCRIPTS_DIR})
