# macOS on Apple silicon, built on another system. On a Mac, Apple's compiler needs no such file.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(ZIG_TARGET aarch64-macos.14.0)
include(${CMAKE_CURRENT_LIST_DIR}/zig.cmake)
# Only Apple has this tool, and nothing here is installed.
set(CMAKE_INSTALL_NAME_TOOL true)
