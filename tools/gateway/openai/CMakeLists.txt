# OpenAI's requests and replies, as text. It opens no socket and no file.
anelm_library(anelm_gateway_openai PUBLIC anelm_tools_common PRIVATE OpenSSL::Crypto)
