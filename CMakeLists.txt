cmake_minimum_required(VERSION 3.16)
project(softhca VERSION 0.1.0 LANGUAGES C)

option(WITH_VALGRIND "Compile in memcheck's client requests" OFF)
option(WITH_SIMULATOR "Build the simulator as well as the providers" ON)
option(WITH_WERROR "Treat warnings as errors" OFF)
set(SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")
set(TEST_GROUPS "" CACHE STRING "Directories of tests/ to build, such as verbs;cm; empty for all")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(CTest)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installation, so bin/softhca works in place.
set(SOFTHCA_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(SOFTHCA_LIB_DIR ${PROJECT_BINARY_DIR}/lib/softhca)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE SOFTHCA_VERSION="${PROJECT_VERSION}"
  WITH_VALGRIND=$<BOOL:${WITH_VALGRIND}>)
add_compile_options(-Wall -Wextra -Wshadow -Wmissing-prototypes -Wstrict-prototypes -Wformat=2
  $<$<BOOL:${WITH_WERROR}>:-Werror>)
if(SANITIZE)
  add_compile_options(-fsanitize=${SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SANITIZE})
  # GCC warns that its ThreadSanitizer ignores fences, which can only cause false reports.
  add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
endif()

include(layers.cmake)
add_subdirectory(doorbell)
add_subdirectory(providers)
if(WITH_SIMULATOR)
  add_subdirectory(simulator)
  add_subdirectory(completion)
  if(SANITIZE MATCHES "address" AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
      OUTPUT_VARIABLE asan_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
    target_compile_definitions(softhca PRIVATE ASAN_RUNTIME="${asan_runtime}")
  endif()
endif()
add_subdirectory(man)
if(BUILD_TESTING)
  add_subdirectory(tests)
  if(WITH_SIMULATOR AND NOT TEST_GROUPS)
    add_subdirectory(fuzz)
  endif()
endif()
