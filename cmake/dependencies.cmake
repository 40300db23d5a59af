# The targets onnxray_zlib and onnxray_pcre2: the system's libraries, or static ones from source.
# Without a network, name each source folder, as in -DFETCHCONTENT_SOURCE_DIR_PCRE2=...
include(FetchContent)

# Gets a library's source into ${name}_SOURCE_DIR. Its own build, which would install files and
# build programs, is not used.
macro(fetch_source name url sha256)
  FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
endmacro()

function(add_outside_library name)
  add_library(${name} STATIC ${ARGN})
  target_compile_options(${name} PRIVATE -w)
endfunction()

if(NOT ONNXRAY_BUNDLE)
  find_package(ZLIB REQUIRED)
  add_library(onnxray_zlib INTERFACE)
  target_link_libraries(onnxray_zlib INTERFACE ZLIB::ZLIB)
  # Every Linux has this library, for grep and git, but few have its header. src/base/pcre2_api.h
  # declares what is used.
  find_library(PCRE2_LIBRARY NAMES pcre2-8 libpcre2-8.so.0 REQUIRED)
  add_library(onnxray_pcre2 INTERFACE)
  target_link_libraries(onnxray_pcre2 INTERFACE ${PCRE2_LIBRARY})
  return()
endif()

fetch_source(zlib https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
             9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23)
set(zlib_files adler32.c crc32.c inffast.c inflate.c inftrees.c zutil.c)
list(TRANSFORM zlib_files PREPEND ${zlib_SOURCE_DIR}/)
add_outside_library(onnxray_zlib ${zlib_files})
target_include_directories(onnxray_zlib SYSTEM PUBLIC ${zlib_SOURCE_DIR})
# Otherwise zlib takes macOS for the classic Mac OS, and defines this name away.
target_compile_definitions(onnxray_zlib PRIVATE fdopen=fdopen)

fetch_source(pcre2
             https://github.com/PCRE2Project/pcre2/releases/download/pcre2-10.46/pcre2-10.46.tar.gz
             8d28d7f2c3b970c3a4bf3776bcbb5adfc923183ce74bc8df1ebaad8c1985bd07)
set(pcre2_made ${PROJECT_BINARY_DIR}/pcre2)
configure_file(${pcre2_SOURCE_DIR}/src/config.h.generic ${pcre2_made}/config.h COPYONLY)
configure_file(${pcre2_SOURCE_DIR}/src/pcre2.h.generic ${pcre2_made}/pcre2.h COPYONLY)
configure_file(${pcre2_SOURCE_DIR}/src/pcre2_chartables.c.dist ${pcre2_made}/chartables.c COPYONLY)
file(GLOB pcre2_files ${pcre2_SOURCE_DIR}/src/pcre2_*.c)
# These are programs, or parts that other files include.
list(FILTER pcre2_files EXCLUDE REGEX
     "_(jit_match|jit_misc|jit_test|printint|ucptables|dftables|fuzzsupport)[.]c$")
add_outside_library(onnxray_pcre2 ${pcre2_files} ${pcre2_made}/chartables.c)
target_include_directories(onnxray_pcre2 PRIVATE ${pcre2_made} ${pcre2_SOURCE_DIR}/src)
target_compile_definitions(onnxray_pcre2 PRIVATE HAVE_CONFIG_H HAVE_MEMMOVE PCRE2_STATIC
                                                 PCRE2_CODE_UNIT_WIDTH=8 SUPPORT_UNICODE)

# Installs the licences of what is linked in.
function(install_licences folder)
  file(GLOB pcre2_licence ${pcre2_SOURCE_DIR}/LICENCE*)
  install(FILES ${pcre2_licence} DESTINATION ${folder} RENAME pcre2.txt)
  install(FILES ${zlib_SOURCE_DIR}/LICENSE DESTINATION ${folder} RENAME zlib.txt)
endfunction()
