# The shared library, installed for find_package(onnxray) and pkg-config.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

add_library(onnxray SHARED)
add_library(onnxray::onnxray ALIAS onnxray)
add_dependencies(onnxray onnxray-worker)
target_link_libraries(onnxray PRIVATE onnxray_objects)
target_include_directories(onnxray INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(onnxray PROPERTIES VERSION ${PROJECT_VERSION}
                                         SOVERSION ${PROJECT_VERSION_MAJOR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/onnxray)
write_basic_package_version_file(onnxray-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/onnxray.pc.in onnxray.pc @ONLY)

install(TARGETS onnxray EXPORT onnxray)
install(TARGETS onnxray_command)
# The library looks here, relative to itself.
install(TARGETS onnxray-worker DESTINATION libexec/onnxray)
if(ONNXRAY_BUNDLE)
  install_licences(${CMAKE_INSTALL_DOCDIR}/licences)
endif()
install(DIRECTORY include/onnxray TYPE INCLUDE)
install(EXPORT onnxray FILE onnxray-config.cmake NAMESPACE onnxray:: DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/onnxray-config-version.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/onnxray.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
