// Takes the steps of scenarios.toml through the C++ SDK. See README.md.

#include <anelm/anelm.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using anelm::Client;
using anelm::GenerateResult;
using anelm::Session;

template <typename Value>
void See(const char* key, const Value& value) {
  std::cout << key << '=' << std::boolalpha << value << '\n';
}

void Request(const char* request) {
  std::cout << '!' << request << '\n' << std::flush;
  std::string done;
  std::getline(std::cin, done);
}

template <typename Items, typename Text>
std::string Joined(const Items& items, const Text& text_of) {
  std::string joined;
  for (const auto& item : items) joined.append(",").append(text_of(item));
  return joined.erase(0, 1);
}

std::string Texts(const Session& session) {
  return Joined(session.Get().messages, [](const anelm::Message& message) { return message.text; });
}

std::string Roles(const Session& session) {
  return Joined(session.Get().messages, [](const anelm::Message& message) {
    const std::vector<const char*> names = {"unknown", "system", "user", "assistant", "tool"};
    return names.at(static_cast<size_t>(message.role));
  });
}

const char* Finish(const GenerateResult& result) {
  const std::vector<const char*> names = {"unknown", "stop", "length", "interrupted", "tool_calls"};
  return names.at(static_cast<size_t>(result.finish_reason));
}

std::string ErrorOf(const std::function<void()>& call) {
  try {
    call();
  } catch (const anelm::Error& error) {
    return error.reason() == anelm::Reason::kUnknown ? "UNKNOWN" : error.reason_name();
  }
  return "none";
}

GenerateResult Ask(const Client& client, const char* prompt,
                   const anelm::GenerateOptions& options = {}) {
  return client.Generate("chat", prompt, options).Wait();
}

Session After(const Client& client, const std::vector<const char*>& prompts) {
  Session session = client.CreateSession("chat");
  for (const char* prompt : prompts) session.Send(prompt).Wait();
  return session;
}

struct Person {
  std::string name;
  int age = 0;

  void Describe(anelm::Fields& fields) {
    fields.Add("name", name);
    fields.Add("age", age);
  }
};

struct Terms {
  int a = 0;
  int b = 0;

  void Describe(anelm::Fields& fields) {
    fields.Add("a", a);
    fields.Add("b", b);
  }
};

// The tool, and what it was given.
struct Adder {
  std::vector<Terms> calls;
  std::vector<anelm::Function> tools = {
      anelm::MakeFunction<Terms>("add", "Adds two integers", [this](const Terms& terms) {
        calls.push_back(terms);
        if (terms.a < 0) throw std::invalid_argument("no negatives");
        return "total " + std::to_string(terms.a + terms.b);
      })};
};

using Scenarios = std::map<std::string, void (*)(const Client&)>;

void AddReplies(Scenarios& all) {
  all["one_shot"] = [](const Client& client) {
    const GenerateResult result = Ask(client, "Hello", {.sampling = {.seed = 7}});
    See("text", result.text);
    See("finish_reason", Finish(result));
    See("seed", result.seed);
    See("backend", result.backend);
  };
  all["stream"] = [](const Client& client) {
    anelm::Reply reply = client.Generate("slow", "Hello");
    std::string text;
    int pieces = 0;
    int tokens = 0;
    for (const anelm::Delta& delta : reply) {
      text += delta.text;
      pieces += delta.text.empty() ? 0 : 1;
      tokens += static_cast<int>(delta.token_ids.size());
    }
    See("text", text);
    See("many", pieces > 1);
    See("counted", tokens == reply.Wait().usage.generated_tokens);
  };
  all["limits"] = [](const Client& client) {
    const GenerateResult cut = Ask(client, "Ramble", {.max_tokens = 3});
    See("finish_reason", Finish(cut));
    See("generated_tokens", cut.usage.generated_tokens);
    See("text", Ask(client, "Hello", {.stop = {","}}).text);
  };
  all["reasoning"] = [](const Client& client) {
    GenerateResult result = Ask(client, "Ponder");
    result.reasoning.erase(result.reasoning.find_last_not_of(" \n") + 1);
    See("reasoning", result.reasoning.erase(0, result.reasoning.find_first_not_of(" \n")));
    See("text", result.text);
  };
  all["model_path"] = [](const Client& client) {
    See("relative", client.Generate("./local", "First").Wait().text);
    See("bare", client.Generate("local", "First").Wait().text);
    See("home", client.Generate("~/local", "First").Wait().text);
  };
  all["errors"] = [](const Client& client) {
    See("model", ErrorOf([&] { client.Generate("./missing", "Hello").Wait(); }));
    See("session", ErrorOf([&] { (void)client.OpenSession("missing"); }));
    See("request", ErrorOf([&] { Ask(client, "Hello", {.sampling = {.temperature = -1}}); }));
  };
  all["cancel"] = [](const Client& client) {
    const Session session = client.CreateSession("slow");
    const anelm::CancelToken token;
    anelm::Reply reply = session.Send("Ramble", {}, {.cancel = token});
    reply.Next();
    token.Cancel();
    See("error", ErrorOf([&] { reply.Wait(); }));
    See("text", session.Send("First").Wait().text);
    See("roles", Roles(session));
  };
  all["abandon"] = [](const Client& client) {
    const Session session = client.CreateSession("slow");
    session.Send("Ramble").Next();
    See("text", session.Send("First").Wait().text);
    See("roles", Roles(session));
  };
  all["timeout"] = [](const Client& client) {
    const anelm::CallOptions call{.timeout = std::chrono::milliseconds(200)};
    See("error", ErrorOf([&] { client.Generate("slow", "Ramble", {}, call).Wait(); }));
  };
}

void AddSessions(Scenarios& all) {
  all["session"] = [](const Client& /*unlabelled*/) {
    const Client client({.app = "notes"});
    const Session session = client.CreateSession(
        "chat", {.name = "trip", .messages = {anelm::Message::System("Be brief.")}});
    session.Send("First").Wait();
    const GenerateResult second = session.Send("Second").Wait();
    See("text", second.text);
    See("cached", second.usage.cached_tokens > 0);
    const Session opened = client.OpenSession("trip");
    See("app", opened.Get().app);
    See("texts", Texts(opened));
    See("listed", Joined(client.ListSessions(), [](const auto& info) { return info.name; }));
    opened.Delete();
    See("remaining", client.ListSessions().size());
  };
  all["interrupt"] = [](const Client& client) {
    const Session session = client.CreateSession("slow");
    anelm::Reply reply = session.Send("Ramble");
    reply.Next();
    session.Interrupt();
    See("finish_reason", Finish(reply.Wait()));
    See("roles", Roles(session));
  };
  all["fork"] = [](const Client& client) {
    const Session original = After(client, {"First"});
    const Session fork = original.Fork();
    fork.Send("Second").Wait();
    See("original", Texts(original));
    See("fork", Texts(fork));
  };
  all["rewind"] = [](const Client& client) {
    const Session session = After(client, {"First", "Second"});
    session.Rewind();
    See("texts", Texts(session));
  };
  all["append"] = [](const Client& client) {
    const Session session = client.CreateSession("chat");
    session.Append("First");
    See("roles", Roles(session));
    See("text", session.Send(anelm::Input()).Wait().text);
  };
}

void AddTypesAndTools(Scenarios& all) {
  all["typed"] = [](const Client& client) {
    const auto person = anelm::Extract<Person>(client, "chat", "Person");
    See("name", person.name);
    See("age", person.age);
  };
  all["typed_cut"] = [](const Client& client) {
    See("error",
        ErrorOf([&] { anelm::Extract<Person>(client, "chat", "Person", {.max_tokens = 3}); }));
  };
  all["tools"] = [](const Client& client) {
    Adder adder;
    See("text", anelm::RunTools(client, "chat", "Sum", adder.tools).Wait().text);
    See("arguments", Joined(adder.calls, [](const Terms& terms) {
          return std::to_string(terms.a) + ',' + std::to_string(terms.b);
        }));
  };
  all["tools_in_session"] = [](const Client& client) {
    Adder adder;
    const Session session =
        client.CreateSession("chat", {.options = {.tools = anelm::ToolsOf(adder.tools)}});
    See("text", anelm::RunTools(session, "Sum", adder.tools).Wait().text);
    See("roles", Roles(session));
  };
  all["tool_fails"] = [](const Client& client) {
    Adder adder;
    See("text", anelm::RunTools(client, "chat", "Break", adder.tools).Wait().text);
  };
  all["tool_rounds"] = [](const Client& client) {
    Adder adder;
    anelm::Reply loop = anelm::RunTools(client, "chat", "Loop", adder.tools, {.max_rounds = 2});
    See("error", ErrorOf([&] { loop.Wait(); }));
    See("calls", adder.calls.size());
  };
}

void AddModels(Scenarios& all) {
  all["embed"] = [](const Client& client) {
    const auto vectors = client.Embed("embedder", {"a", "b", "a"}, {.dimensions = 8}).embeddings;
    See("lengths", Joined(vectors, [](auto& one) { return std::to_string(one.values.size()); }));
    See("second", vectors.at(0).values == vectors.at(1).values);
    See("third", vectors.at(0).values == vectors.at(2).values);
  };
  all["pull"] = [](const Client& client) {
    bool downloading = false;
    const auto watch = [&](const anelm::Progress& progress) {
      downloading |= progress.stage == anelm::Stage::kDownloading;
    };
    See("name", client.PullModel("test/tiny", {.on_progress = watch}).name);
    See("progress", downloading);
    See("listed", std::ranges::any_of(client.ListModels(),
                                      [](auto& model) { return model.name == "test/tiny"; }));
  };
}

void AddConnections(Scenarios& all) {
  all["default_socket"] = [](const Client& client) { See("text", Ask(client, "First").text); };
  all["untrusted_socket"] = [](const Client& client) {
    See("error", ErrorOf([&] { Ask(client, "First"); }));
  };
  all["missing_daemon"] = [](const Client& /*early*/) {
    Request("stop");
    const Client client;
    try {
      Ask(client, "First");
    } catch (const anelm::Error& error) {
      See("error", error.reason_name());
      See("names_socket",
          std::string(error.what()).find(std::getenv("ANELM_SOCKET")) != std::string::npos);
    }
    Request("start");
    See("text", Ask(client, "First").text);
  };
  all["restart"] = [](const Client& client) {
    const Session session = client.CreateSession("chat", {.persistent = true});
    session.Send("First").Wait();
    Request("restart");
    session.Send("Second").Wait();
    See("texts", Texts(session));
  };
  all["killed"] = [](const Client& client) {
    anelm::Reply reply = client.Generate("slow", "Ramble");
    reply.Next();
    Request("kill");
    See("error", ErrorOf([&] { reply.Wait(); }));
    Request("start");
    See("text", Ask(client, "First").text);
  };
  all["lost_turn"] = [](const Client& client) {
    const Session session = client.CreateSession("chat");
    Request("lose-answer");
    const GenerateResult result = session.Send("First").Wait();
    See("text", result.text);
    See("replayed", result.replayed);
    See("texts", Texts(session));
  };
  all["lost_rewind"] = [](const Client& client) {
    const Session session = After(client, {"First", "Second"});
    Request("lose-answer");
    See("error", ErrorOf([&] { session.Rewind(); }));
    See("texts", Texts(session));
  };
}

}  // namespace

int main(int argc, char** argv) try {
  Scenarios all;
  for (const auto add : {AddReplies, AddSessions, AddTypesAndTools, AddModels, AddConnections}) {
    add(all);
  }
  const std::string name = argc == 2 ? argv[1] : "";
  if (name == "--list") {
    for (const auto& scenario : all) std::cout << scenario.first << '\n';
  } else {
    all.at(name)(Client());
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
