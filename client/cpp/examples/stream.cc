#include <anelm/anelm.h>

#include <iostream>

int main() try {
  const anelm::Client client;
  for (const auto& delta : client.Generate("HuggingFaceTB/SmolLM2-135M-Instruct", "Say hello.")) {
    std::cout << delta.text << std::flush;
  }
} catch (const anelm::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
