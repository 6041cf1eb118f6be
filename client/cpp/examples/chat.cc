#include <anelm/anelm.h>

#include <iostream>
#include <string>

int main() try {
  const anelm::Client client({.app = "com.example.notes"});
  const anelm::Session session = client.CreateSession(
      "HuggingFaceTB/SmolLM2-135M-Instruct", {.messages = {anelm::Message::System("Be brief.")}});

  for (std::string line; std::getline(std::cin, line);) {
    for (const auto& delta : session.Send(line, {.priority = anelm::Priority::kInteractive})) {
      std::cout << delta.text << std::flush;
    }
    std::cout << '\n';
  }
  session.Delete();
} catch (const anelm::Error& error) {
  std::cerr << error.reason_name() << ": " << error.what() << '\n';
  return 1;
}
