#include <utility>
#include <vector>

#include "client/cpp/c/handles.h"

using anelm::c::ClientOf;
using anelm::c::InputOf;
using anelm::c::Of;
using anelm::c::OptionsOf;
using anelm::c::Text;
using anelm::c::Try;

struct anelm_session {
  anelm::Session value;
};

struct anelm_message {
  anelm::Message value;
};

struct anelm_session_info {
  anelm::SessionInfo value;  // without its messages
  std::vector<anelm_message> messages;
};

struct anelm_session_list {
  std::vector<anelm_session_info> value;
};

namespace {

const anelm::Session& SessionOf(const anelm_session* session) {
  return anelm::c::Required(session, "the session").value;
}

anelm_reply* Send(const anelm::Session& session, const anelm::Input& input,
                  const anelm_options& options) {
  return anelm::c::NewReply(options, [&](const anelm::ToolLoopOptions& given) {
    anelm::ToolLoopOptions loop = given;
    loop.generate.cache_scope.clear();  // a turn has its session's
    return anelm::c::RunsTools(options)
               ? anelm::RunTools(session, input, options.tools, loop, options.call)
               : session.Send(input, loop.generate, options.call);
  });
}

bool Append(const anelm::Session& session, const anelm::Input& input,
            const anelm_options& options) {
  const anelm::GenerateOptions& shared = options.loop.generate;
  session.Append(
      input, {.wait = options.wait, .priority = shared.priority, .request_id = shared.request_id},
      options.call);
  return true;
}

}  // namespace

anelm_session* anelm_session_create(const anelm_client* client, const char* model,
                                    const anelm_input* messages, const anelm_options* options,
                                    anelm_error** error) {
  return Try(error, [&] {
    const anelm_options& all = OptionsOf(options);
    anelm::SessionOptions session = all.session;
    session.options = anelm::c::TemplateOptionsOf(all);
    if (messages != nullptr) {
      if (anelm::c::Checked(*messages).other) {
        anelm::c::Refuse("a session starts with messages; make them with anelm_input_new()");
      }
      session.messages = messages->messages;
    }
    return new anelm_session{
        ClientOf(client).CreateSession(Text(model, "the model"), session, all.call)};
  });
}

anelm_session* anelm_session_open(const anelm_client* client, const char* id_or_name,
                                  const anelm_options* options, anelm_error** error) {
  return Try(error, [&] {
    return new anelm_session{ClientOf(client).OpenSession(Text(id_or_name, "the session's name"),
                                                          {}, OptionsOf(options).call)};
  });
}

void anelm_session_free(anelm_session* session) { delete session; }

const char* anelm_session_id(const anelm_session* session) {
  return session != nullptr ? session->value.id().c_str() : "";
}

anelm_reply* anelm_session_send(const anelm_session* session, const char* prompt,
                                const anelm_options* options, anelm_error** error) {
  return Try(error, [&] {
    return Send(SessionOf(session), prompt != nullptr ? anelm::Input(prompt) : anelm::Input(),
                OptionsOf(options));
  });
}

anelm_reply* anelm_session_send_input(const anelm_session* session, const anelm_input* input,
                                      const anelm_options* options, anelm_error** error) {
  return Try(error, [&] { return Send(SessionOf(session), InputOf(input), OptionsOf(options)); });
}

bool anelm_session_interrupt(const anelm_session* session, const anelm_options* options,
                             anelm_error** error) {
  return Try(error, [&] {
    SessionOf(session).Interrupt(OptionsOf(options).call);
    return true;
  });
}

bool anelm_session_append(const anelm_session* session, const char* prompt,
                          const anelm_options* options, anelm_error** error) {
  return Try(error, [&] {
    return Append(SessionOf(session), Text(prompt, "the prompt"), OptionsOf(options));
  });
}

bool anelm_session_append_input(const anelm_session* session, const anelm_input* input,
                                const anelm_options* options, anelm_error** error) {
  return Try(error, [&] { return Append(SessionOf(session), InputOf(input), OptionsOf(options)); });
}

bool anelm_session_rewind(const anelm_session* session, int32_t turns, const anelm_options* options,
                          anelm_error** error) {
  return Try(error, [&] {
    SessionOf(session).Rewind(anelm::TurnsBack{turns}, OptionsOf(options).call);
    return true;
  });
}

bool anelm_session_truncate(const anelm_session* session, int32_t messages,
                            const anelm_options* options, anelm_error** error) {
  return Try(error, [&] {
    SessionOf(session).Rewind(anelm::AtLength{messages}, OptionsOf(options).call);
    return true;
  });
}

anelm_session* anelm_session_fork(const anelm_session* session, const anelm_options* options,
                                  anelm_error** error) {
  return Try(error, [&] {
    const anelm_options& all = OptionsOf(options);
    return new anelm_session{SessionOf(session).Fork(
        {.name = all.session.name, .persistent = all.session.persistent}, all.call)};
  });
}

bool anelm_session_delete(const anelm_session* session, const anelm_options* options,
                          anelm_error** error) {
  return Try(error, [&] {
    SessionOf(session).Delete(OptionsOf(options).call);
    return true;
  });
}

anelm_session_info* anelm_session_get(const anelm_session* session, const anelm_options* options,
                                      anelm_error** error) {
  return Try(error, [&] {
    anelm_session_info info{SessionOf(session).Get(OptionsOf(options).call)};
    info.messages.reserve(info.value.messages.size());
    for (anelm::Message& message : std::exchange(info.value.messages, {})) {
      info.messages.push_back({std::move(message)});
    }
    return new anelm_session_info(std::move(info));
  });
}

void anelm_session_info_free(anelm_session_info* info) { delete info; }

const char* anelm_session_info_id(const anelm_session_info* info) { return Of(info).id.c_str(); }
const char* anelm_session_info_name(const anelm_session_info* info) {
  return Of(info).name.c_str();
}
const char* anelm_session_info_app(const anelm_session_info* info) { return Of(info).app.c_str(); }
const char* anelm_session_info_model(const anelm_session_info* info) {
  return Of(info).model.c_str();
}
int32_t anelm_session_info_token_count(const anelm_session_info* info) {
  return Of(info).token_count;
}
size_t anelm_session_info_message_count(const anelm_session_info* info) {
  return info != nullptr ? info->messages.size() : 0;
}
const anelm_message* anelm_session_info_message(const anelm_session_info* info, size_t index) {
  return info != nullptr ? anelm::c::Find(info->messages, index) : nullptr;
}

anelm_role anelm_message_role(const anelm_message* message) {
  return static_cast<anelm_role>(message != nullptr ? message->value.role : anelm::Role::kUnknown);
}
const char* anelm_message_text(const anelm_message* message) { return Of(message).text.c_str(); }
size_t anelm_message_text_size(const anelm_message* message) { return Of(message).text.size(); }

anelm_session_list* anelm_session_list_get(const anelm_client* client, const anelm_options* options,
                                           anelm_error** error) {
  return Try(error, [&] {
    return new anelm_session_list{anelm::c::Wrap<anelm_session_info>(
        ClientOf(client).ListSessions({}, OptionsOf(options).call))};
  });
}

size_t anelm_session_list_count(const anelm_session_list* list) { return Of(list).size(); }

const anelm_session_info* anelm_session_list_at(const anelm_session_list* list, size_t index) {
  return anelm::c::Find(Of(list), index);
}

void anelm_session_list_free(anelm_session_list* list) { delete list; }
