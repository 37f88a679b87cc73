# Run as a script at every build, with VERSION and OUTPUT set. OUTPUT changes only with the commit.
execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=*
  WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR}
  OUTPUT_VARIABLE COMMIT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(COMMIT STREQUAL "")
  set(COMMIT unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include "fisherflow/core/version.hpp"

std::string fisherflow::version() { return "@VERSION@"; }
std::string fisherflow::commit() { return "@COMMIT@"; }
]])
