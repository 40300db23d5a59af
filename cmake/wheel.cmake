# What the wheel holds beside the Python source.
find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)

file(GLOB binding_sources CONFIGURE_DEPENDS python/native/*.c)
python_add_library(_native MODULE ${binding_sources} USE_SABI 3.11 WITH_SOABI)
target_link_libraries(_native PRIVATE onnxray_static)
target_compile_options(_native PRIVATE -Wno-unused-parameter)

# The programs are in bin/ for the shell, and in the package, which cannot know where bin/ is.
install(TARGETS _native onnxray_command onnxray-worker DESTINATION onnxray)
install(TARGETS onnxray_command onnxray-worker DESTINATION ${SKBUILD_SCRIPTS_DIR})
if(ONNXRAY_BUNDLE)
  install_licences(onnxray/licences)
endif()

# A private copy of ONNX Runtime, for an environment that has none. Nothing is imported to find it.
execute_process(
  COMMAND ${Python_EXECUTABLE} -X utf8 -c
          "import importlib.util as u; print(*u.find_spec('onnxruntime').submodule_search_locations)"
  OUTPUT_VARIABLE ort_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET ENCODING UTF-8)
set(ort_libraries)
if(ort_package)
  cmake_path(SET ort_package "${ort_package}")
  string(REGEX REPLACE "([[*?])" "[\\1]" ort_pattern "${ort_package}")
  file(GLOB ort_libraries "${ort_pattern}/capi/libonnxruntime.*" "${ort_pattern}/capi/onnxruntime.dll")
endif()
if(ort_libraries)
  list(SORT ort_libraries COMPARE NATURAL)
  list(GET ort_libraries -1 ort_library)
  file(REAL_PATH "${ort_library}" ort_library)
  install(FILES "${ort_library}" "${ort_package}/LICENSE" "${ort_package}/ThirdPartyNotices.txt"
          DESTINATION onnxray/bundled_onnxruntime)
else()
  # Only without build isolation.
  message(WARNING "onnxruntime is not installed, so this build needs one where it runs")
endif()
