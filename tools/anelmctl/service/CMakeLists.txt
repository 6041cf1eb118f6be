# These commands are part of their parent's library, whose console they use.
file(GLOB sources CONFIGURE_DEPENDS *.cc)

# The files in launchd/ are the only copy of the job definitions.
macro(anelm_embed variable file)
  file(READ "${PROJECT_SOURCE_DIR}/launchd/${file}" ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
    "${PROJECT_SOURCE_DIR}/launchd/${file}")
endmacro()
anelm_embed(AGENT_PLIST agent.plist)
anelm_embed(DAEMON_PLIST daemon.plist)
anelm_embed(GATEWAY_PLIST gateway.plist)
anelm_embed(GATEWAY_SERVICE systemd/user/anelm-gateway.service)
anelm_embed(USER_SOCKET systemd/user/anelm.socket)
anelm_embed(USER_SERVICE systemd/user/anelm.service)
anelm_embed(SYSTEM_SOCKET systemd/system/anelm.socket)
anelm_embed(SYSTEM_SERVICE systemd/system/anelm.service)
configure_file(templates.cc.in templates.cc @ONLY)

target_sources(anelmctl_commands PRIVATE ${sources} "${CMAKE_CURRENT_BINARY_DIR}/templates.cc")
