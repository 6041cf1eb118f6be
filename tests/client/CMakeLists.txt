anelm_test(client_test anelm::anelm anelm_stubs anelmctl_commands)
