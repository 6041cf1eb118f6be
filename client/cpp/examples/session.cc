#include <anelm/anelm.h>

#include <iostream>

int main() try {
  const anelm::Client client({.app = "com.example.notes", .timeout = std::chrono::minutes(5)});
  const anelm::Session session = client.CreateSession(
      "HuggingFaceTB/SmolLM2-135M-Instruct", {.messages = {anelm::Message::System("Be brief.")}});
  const anelm::GenerateOptions options{.sampling = {.temperature = 0}, .max_tokens = 60};

  for (const char* question : {"What is the capital of France?", "And of Italy?"}) {
    const anelm::GenerateResult result = session.Send(question, options).Wait();
    std::cout << result.text << " (" << result.usage.cached_tokens << " tokens reused)\n";
  }
  session.Delete();
} catch (const anelm::Error& error) {
  std::cerr << error.reason_name() << ": " << error.what() << '\n';
  return 1;
}
