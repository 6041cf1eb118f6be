add_library(fake_hub STATIC fake_hub.cc)
target_link_libraries(fake_hub PRIVATE anelm_test_support anelm_hub OpenSSL::Crypto httplib::httplib)
target_compile_options(fake_hub PRIVATE $<$<CONFIG:Release>:-O0>)

anelm_test(hub_test anelm_hub fake_hub)
