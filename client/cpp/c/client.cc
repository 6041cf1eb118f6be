// The client, and its calls that are neither replies nor sessions.

#include <algorithm>
#include <string>
#include <vector>

#include "client/cpp/c/handles.h"

using anelm::c::ClientOf;
using anelm::c::Of;
using anelm::c::OptionsOf;
using anelm::c::Text;
using anelm::c::Try;

struct anelm_status {
  anelm::DaemonStatus value;
};

struct anelm_model {
  anelm::ModelInfo value;
};

struct anelm_model_list {
  std::vector<anelm_model> value;
};

struct anelm_tokens {
  std::vector<anelm::TokenId> value;
};

struct anelm_embeddings {
  anelm::EmbedResult value;
};

anelm_client* anelm_client_new(const anelm_options* options, anelm_error** error) {
  return Try(error, [&] { return new anelm_client{anelm::Client(OptionsOf(options).client)}; });
}

void anelm_client_free(anelm_client* client) { delete client; }

anelm_status* anelm_status_get(const anelm_client* client, const anelm_options* options,
                               anelm_error** error) {
  return Try(error,
             [&] { return new anelm_status{ClientOf(client).GetStatus(OptionsOf(options).call)}; });
}

const char* anelm_status_version(const anelm_status* status) { return Of(status).version.c_str(); }

bool anelm_status_has_backend(const anelm_status* status, const char* backend) {
  const std::vector<std::string>& all = Of(status).backends;
  return backend != nullptr && std::find(all.begin(), all.end(), backend) != all.end();
}

void anelm_status_free(anelm_status* status) { delete status; }

anelm_model* anelm_model_pull(const anelm_client* client, const char* model,
                              const anelm_options* options, anelm_error** error) {
  return Try(error, [&] {
    return new anelm_model{
        ClientOf(client).PullModel(Text(model, "the model"), OptionsOf(options).call)};
  });
}

anelm_model* anelm_model_get(const anelm_client* client, const char* model,
                             const anelm_options* options, anelm_error** error) {
  return Try(error, [&] {
    return new anelm_model{
        ClientOf(client).GetModel(Text(model, "the model"), OptionsOf(options).call)};
  });
}

void anelm_model_free(anelm_model* model) { delete model; }

const char* anelm_model_name(const anelm_model* model) { return Of(model).name.c_str(); }
int64_t anelm_model_disk_bytes(const anelm_model* model) { return Of(model).disk_bytes; }
int32_t anelm_model_context_tokens(const anelm_model* model) { return Of(model).context_tokens; }
bool anelm_model_can_chat(const anelm_model* model) { return Of(model).chat; }
bool anelm_model_can_call_tools(const anelm_model* model) { return Of(model).tools; }
bool anelm_model_can_reason(const anelm_model* model) { return Of(model).reasoning; }
int32_t anelm_model_embedding_dimensions(const anelm_model* model) {
  return Of(model).embedding_dimensions;
}

anelm_model_list* anelm_model_list_get(const anelm_client* client, const anelm_options* options,
                                       anelm_error** error) {
  return Try(error, [&] {
    return new anelm_model_list{
        anelm::c::Wrap<anelm_model>(ClientOf(client).ListModels(OptionsOf(options).call))};
  });
}

size_t anelm_model_list_count(const anelm_model_list* list) { return Of(list).size(); }

const anelm_model* anelm_model_list_at(const anelm_model_list* list, size_t index) {
  return anelm::c::Find(Of(list), index);
}

void anelm_model_list_free(anelm_model_list* list) { delete list; }

anelm_tokens* anelm_tokenize(const anelm_client* client, const char* model,
                             const anelm_input* input, const anelm_options* options,
                             anelm_error** error) {
  return Try(error, [&] {
    const anelm_options& all = OptionsOf(options);
    const anelm::Input whole =
        anelm::c::OneShotInput(anelm::c::InputOf(input), anelm::c::TemplateOptionsOf(all));
    return new anelm_tokens{
        ClientOf(client).Tokenize(Text(model, "the model"), whole, {}, all.call).token_ids};
  });
}

const int32_t* anelm_tokens_ids(const anelm_tokens* tokens) { return Of(tokens).data(); }
size_t anelm_tokens_count(const anelm_tokens* tokens) { return Of(tokens).size(); }
void anelm_tokens_free(anelm_tokens* tokens) { delete tokens; }

anelm_embeddings* anelm_embed(const anelm_client* client, const char* model,
                              const char* const* texts, size_t count, const anelm_options* options,
                              anelm_error** error) {
  return Try(error, [&] {
    const anelm_options& all = OptionsOf(options);
    if (count > 0) anelm::c::Required(texts, "the array of texts");
    std::vector<anelm::Input> inputs;
    inputs.reserve(count);
    for (size_t i = 0; i < count; ++i) inputs.emplace_back(Text(texts[i], "a text"));
    return new anelm_embeddings{
        ClientOf(client).Embed(Text(model, "the model"), inputs, all.embed, all.call)};
  });
}

size_t anelm_embeddings_count(const anelm_embeddings* embeddings) {
  return Of(embeddings).embeddings.size();
}
size_t anelm_embeddings_dimensions(const anelm_embeddings* embeddings) {
  return anelm::c::At(Of(embeddings).embeddings, 0).values.size();
}
const float* anelm_embeddings_vector(const anelm_embeddings* embeddings, size_t index) {
  return anelm::c::At(Of(embeddings).embeddings, index).values.data();
}
const char* anelm_embeddings_fingerprint(const anelm_embeddings* embeddings) {
  return Of(embeddings).fingerprint.c_str();
}
void anelm_embeddings_free(anelm_embeddings* embeddings) { delete embeddings; }
