#include <cstdint>

extern "C" int32_t e5rt_e5_compiler_config_options_create(void** /*out*/) { return 1; }
