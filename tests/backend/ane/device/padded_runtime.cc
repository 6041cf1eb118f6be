// Describes every port as [2, 4] with rows padded to 64 bytes, which is the engine's inner layout.
#include <cstdint>

extern "C" {

int32_t e5rt_io_port_retain_tensor_desc(void* port, void** out) {
  *out = port;
  return 0;
}
int32_t e5rt_tensor_desc_release(void** /*desc*/) { return 0; }
int32_t e5rt_tensor_desc_get_rank(void* /*desc*/, uint64_t* out) {
  *out = 2;
  return 0;
}
int32_t e5rt_tensor_desc_get_size(void* /*desc*/, uint64_t* out) {
  *out = 16;
  return 0;
}
int32_t e5rt_tensor_desc_get_dimension_length(void* /*desc*/, uint64_t axis, uint64_t* out) {
  *out = axis == 0 ? 2 : 4;
  return 0;
}
int32_t e5rt_tensor_desc_get_dimension_stride(void* /*desc*/, uint64_t axis, uint64_t* out) {
  *out = axis == 0 ? 64 : 2;
  return 0;
}
}
