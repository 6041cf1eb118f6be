// The C++ SDK's client for the soak. clients.py describes what it reads and prints.

#include <anelm/anelm.h>

#include <chrono>
#include <iostream>
#include <sstream>
#include <string>
#include <thread>

namespace {

std::string TakeTurn(const anelm::Session& session, std::istream& words, std::ostream& values) {
  anelm::GenerateOptions options{.ignore_end_tokens = true};
  size_t patience = 0;
  int pause_ms = 0;
  words >> options.sampling.temperature.emplace() >> options.sampling.seed.emplace() >>
      options.max_tokens.emplace() >> patience >> pause_ms;
  anelm::Tokens input;
  for (anelm::TokenId id = 0; words >> id;) input.ids.push_back(id);
  size_t count = 0;
  for (const anelm::Delta& delta : session.Send(input, options)) {
    for (const anelm::TokenId id : delta.token_ids) values << ' ' << id;
    count += delta.token_ids.size();
    if (count >= patience) return "left";
    std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
  }
  return "ok";
}

std::string Obey(const anelm::Client& client, std::istream& words, std::ostream& values) try {
  std::string verb, id;
  words >> verb >> id;
  const anelm::Session session = client.OpenSession(id);
  if (verb == "turn") return TakeTurn(session, words, values);
  const anelm::Session fork = session.Fork({.persistent = true});
  values << ' ' << fork.id();
  return "ok";
} catch (const anelm::Error& error) {
  return std::string(error.reason_name());
}

}  // namespace

int main() try {
  const anelm::Client client;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::ostringstream values;
    const std::string outcome = Obey(client, words, values);
    std::cout << outcome << values.str() << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
