# Strict warnings for the project's own programs. The library targets push no flags onto users.
function(fewbits_strict_warnings target)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W4)
  else()
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wconversion -Wpedantic)
  endif()
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${FEWBITS_WARNINGS_AS_ERRORS})
endfunction()
