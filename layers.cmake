# Makes the build fail if a folder includes or calls what lies above it.

set(LAYERS_DIR ${PROJECT_BINARY_DIR}/layers)

# The folders of simulator/, from the top down. docs/architecture.md gives the job of each.
set(LAYERS cli preload kernel bus hca observe/check transport wire memory faults fabric runtime
  observe/report)

# Each header gets a namesake that holds only #error, in one include directory for each layer.
foreach(layer IN LISTS LAYERS)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} simulator/${layer}/*.h)
  foreach(header IN LISTS headers)
    file(GENERATE OUTPUT ${LAYERS_DIR}/${layer}/${header}
      CONTENT "#error \"this layer may not include ${header}; see docs/architecture.md\"\n")
  endforeach()
endforeach()

# forbid_includes(TARGET LAYER...): the target finds those namesakes before the real headers.
function(forbid_includes target)
  list(TRANSFORM ARGN PREPEND ${LAYERS_DIR}/ OUTPUT_VARIABLE directories)
  target_include_directories(${target} BEFORE PRIVATE ${directories})
endfunction()

# forbid_upward_calls(TARGET LIBRARY...) links all of the target's objects with those libraries
# alone. The result, TARGET-alone, is never run. It is a program because clang leaves a sanitizer's
# symbols undefined in a shared library.
function(forbid_upward_calls target)
  if(NOT TARGET empty-main)
    file(GENERATE OUTPUT ${LAYERS_DIR}/main.c CONTENT "int main(void)\n{\n\treturn 0;\n}\n")
    add_library(empty-main STATIC ${LAYERS_DIR}/main.c)
  endif()
  add_executable(${target}-alone $<TARGET_OBJECTS:empty-main> $<TARGET_OBJECTS:${target}>)
  target_link_libraries(${target}-alone PRIVATE ${ARGN})
  target_link_options(${target}-alone PRIVATE -s)
  set_target_properties(${target}-alone PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${LAYERS_DIR})
endfunction()
