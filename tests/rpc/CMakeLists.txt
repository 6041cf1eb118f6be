anelm_test(rpc_test anelm_rpc anelm_stubs anelm_health_messages spdlog::spdlog)

# macOS has no epoll, so the transport also runs on the poller that gRPC uses there.
add_test(NAME TransportTest.WithThePollPoller COMMAND rpc_test --gtest_filter=TransportTest.*)
set_tests_properties(TransportTest.WithThePollPoller PROPERTIES
  ENVIRONMENT GRPC_POLL_STRATEGY=poll TIMEOUT 300)
