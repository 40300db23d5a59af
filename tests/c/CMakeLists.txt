if(CMAKE_CROSSCOMPILING)
  fetch_source(cmocka https://cmocka.org/files/1.1/cmocka-1.1.5.tar.xz
               f0ccd8242d55e2fd74b16ba518359151f6f8383ff8aef4976e48393f77bba8b6)
  set(CMOCKA onnxray_cmocka)
  add_outside_library(${CMOCKA} ${cmocka_SOURCE_DIR}/src/cmocka.c)
  target_include_directories(${CMOCKA} SYSTEM PUBLIC ${cmocka_SOURCE_DIR}/include)
  target_compile_definitions(${CMOCKA} PRIVATE HAVE_INTTYPES_H HAVE_SIGNAL_H HAVE_STRINGS_H
                                               HAVE_GCC_THREAD_LOCAL_STORAGE)
else()
  find_library(CMOCKA cmocka REQUIRED)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE onnxray_static ${CMOCKA})
  # Beside the worker, where the library looks for it.
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(${name} onnxray-worker)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
