# CPack runs this on the installed files, before it packs them.

set(prefix "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}")
if(CPACK_GENERATOR STREQUAL "DEB")
  # Debian's own places for these two.
  file(RENAME "${prefix}/share/zsh/site-functions" "${prefix}/share/zsh/vendor-completions")
  file(RENAME "${prefix}/share/doc/anelm/LICENSE" "${prefix}/share/doc/anelm/copyright")
  set(bundle "")
else()
  set(bundle --bundle-into "${prefix}/${CPACK_ANELM_LIBDIR}/anelm")
endif()
execute_process(
  COMMAND python3 -B "${CMAKE_CURRENT_LIST_DIR}/finish.py" "${prefix}" ${bundle}
          --cargo "${CPACK_ANELM_CARGO}" --headers ${CPACK_ANELM_HEADERS}
  COMMAND_ERROR_IS_FATAL ANY)
