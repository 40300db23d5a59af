# Zig's clang, which brings the C libraries of Windows and macOS. Set ZIG_TARGET first. The program
# is the one in the environment variable ZIG, or else that of Python's package ziglang, or of PATH.
if(NOT DEFINED ENV{ZIG})
  if(Python_EXECUTABLE)
    execute_process(COMMAND ${Python_EXECUTABLE} -c "import ziglang; print(ziglang.__path__[0])"
                    OUTPUT_VARIABLE zig_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    file(TO_CMAKE_PATH "${zig_package}" zig_package)
  endif()
  find_program(ZIG zig HINTS "${zig_package}" REQUIRED)
  # CMake's trial builds read this file again, and see only the environment.
  set(ENV{ZIG} "${ZIG}")
endif()
set(ZIG "$ENV{ZIG}" CACHE FILEPATH "Zig")

# Zig turns its checks for undefined behaviour on wherever it does not optimize.
set(CMAKE_C_COMPILER "${ZIG}" cc -target ${ZIG_TARGET} -fno-sanitize=undefined)
set(CMAKE_C_ARCHIVE_CREATE "\"${ZIG}\" ar qcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_APPEND "\"${ZIG}\" ar qs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "")
set(CMAKE_RC_COMPILER "${ZIG}")
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
