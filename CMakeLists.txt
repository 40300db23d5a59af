cmake_minimum_required(VERSION 3.21...3.26)
project(onnxray VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Tells whether an ONNX model is right, wrong or slow, and where")

option(ONNXRAY_TESTS "Build the C tests and benchmarks (needs cmocka)" OFF)
option(ONNXRAY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ONNXRAY_FUZZ "Build the fuzzer (needs clang and ONNXRAY_SANITIZE)" OFF)
include(CMakeDependentOption)
cmake_dependent_option(ONNXRAY_BUNDLE "Build zlib and PCRE2 from source, and link them in" OFF
                       "CMAKE_SYSTEM_NAME STREQUAL Linux" ON)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(CMAKE_C_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC" OR MSVC)
  message(FATAL_ERROR "onnxray needs gcc or clang; on Windows, see docs/platforms.md")
elseif(WIN32)
  set(system_folders windows)
  add_link_options(LINKER:--stack,8388608)
elseif(APPLE)
  set(system_folders "posix|macos")
else()
  set(system_folders "posix|linux")
  add_compile_definitions(_GNU_SOURCE)
  if(NOT CMAKE_CROSSCOMPILING)
    set(is_native_linux ON)
  endif()
endif()
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wno-missing-field-initializers -fno-math-errno
                    -Werror=implicit-function-declaration)
# On arm64 too, char is signed and a product is rounded before it is added.
add_compile_options(-fsigned-char -ffp-contract=off)
# With this pass, which -O3 turns on, gcc 12.2 miscompiles loops that compare with oxr_equal.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-fno-unswitch-loops)
endif()
if(ONNXRAY_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(ONNXRAY_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  # Older releases of clang lack gcc's macro.
  add_compile_definitions(__SANITIZE_ADDRESS__=1)
endif()

include(cmake/dependencies.cmake)
find_package(Threads REQUIRED)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
set(system_sources ${library_sources})
list(FILTER system_sources INCLUDE REGEX "/src/os/(${system_folders})/[^/]*$")
list(FILTER library_sources EXCLUDE REGEX "/src/os/[a-z]*/[^/]*$")
list(APPEND library_sources ${system_sources})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(src/tensor/difference_avx2.c
                              PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  # Zig's clang wants the wide registers named apart.
  set_source_files_properties(src/tensor/difference_avx512.c
                              PROPERTIES COMPILE_OPTIONS "-mavx512f;$<$<BOOL:${ZIG}>:-mevex512>")
else()
  list(FILTER library_sources EXCLUDE REGEX "_avx[0-9]*[.]c$")
endif()
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  list(FILTER library_sources EXCLUDE REGEX "_neon[.]c$")
endif()

# The page's style and script become strings of the library.
function(embed name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/report/page/ OUTPUT_VARIABLE inputs)
  set(output ${PROJECT_BINARY_DIR}/${name}.c)
  add_custom_command(OUTPUT ${output} DEPENDS ${inputs} cmake/embed.cmake VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DNAME=${name} "-DINPUTS=${inputs}" -DOUTPUT=${output}
                             -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  set(library_sources ${library_sources} ${output} PARENT_SCOPE)
endfunction()
embed(oxr_page_style style.css)
embed(oxr_page_script elements.js table.js depth.js graph.js tensor.js time.js variants.js samples.js main.js)

# Compiled once, for the shared library and for the programs, which then need no search path.
add_library(onnxray_objects OBJECT ${library_sources})
target_include_directories(onnxray_objects PUBLIC include PRIVATE src)
target_compile_definitions(onnxray_objects PRIVATE OXR_BUILDING_LIBRARY OXR_VERSION="${PROJECT_VERSION}")
target_link_libraries(onnxray_objects PUBLIC onnxray_zlib onnxray_pcre2 Threads::Threads m ${CMAKE_DL_LIBS})
add_library(onnxray_static STATIC)
target_link_libraries(onnxray_static PUBLIC onnxray_objects)

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(onnxray_command ${command_sources})
set_target_properties(onnxray_command PROPERTIES OUTPUT_NAME onnxray)
target_include_directories(onnxray_command PRIVATE src)
target_link_libraries(onnxray_command PRIVATE onnxray_static)

file(GLOB worker_sources CONFIGURE_DEPENDS workers/*/*.c)
add_executable(onnxray-worker ${worker_sources})
target_include_directories(onnxray-worker PRIVATE src)
target_link_libraries(onnxray-worker PRIVATE onnxray_static)

if(WIN32)
  # Zig's linker takes the manifest as an input.
  target_link_options(onnxray-worker PRIVATE ${PROJECT_SOURCE_DIR}/src/os/windows/program.manifest)
endif()

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/library.cmake)
endif()

if(ONNXRAY_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
if(ONNXRAY_TESTS AND is_native_linux)
  add_subdirectory(bench)
endif()
if((ONNXRAY_TESTS AND is_native_linux) OR ONNXRAY_FUZZ)
  add_subdirectory(fuzz)
endif()
