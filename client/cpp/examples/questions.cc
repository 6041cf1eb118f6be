// Usage: questions QUESTION... < DOCUMENT
//
// The model reads the document once. Each question has a fork of that session, and the daemon
// writes the answers side by side.

#include <anelm/anelm.h>

#include <iostream>
#include <iterator>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  const std::string document(std::istreambuf_iterator<char>(std::cin), {});
  const anelm::Client client;
  const anelm::Session reader = client.CreateSession("HuggingFaceTB/SmolLM2-135M-Instruct");
  reader.Append({anelm::Message::System("Answer from this document.\n\n" + document)},
                {.wait = true});

  std::vector<anelm::Session> forks;
  std::vector<anelm::Reply> replies;
  for (int i = 1; i < argc; ++i) {
    forks.push_back(reader.Fork());
    replies.push_back(forks.back().Send(argv[i], {.sampling = {.temperature = 0}}));
  }
  for (anelm::Reply& reply : replies) {
    const anelm::GenerateResult answer = reply.Wait();
    std::cout << answer.text << " (" << answer.usage.cached_tokens << " tokens reused)\n";
  }

  for (const anelm::Session& fork : forks) fork.Delete();
  reader.Delete();
} catch (const anelm::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
