#include <anelm.h>
#include <stdio.h>

static bool weather(void* context, const char* arguments_json, anelm_tool_output* output) {
  fprintf(context, "weather(%s)\n", arguments_json);
  anelm_tool_output_write(output, "It is raining in Oslo");
  return true;
}

int main(void) {
  anelm_options* options = anelm_options_new();
  anelm_options_add_tool(
      options, "weather", "Gives a city's weather now",
      "{\"type\": \"object\", \"properties\": {\"city\": {\"type\": \"string\"}}}", weather,
      stderr);

  anelm_error* error = NULL;
  anelm_client* client = anelm_client_new(NULL, &error);
  anelm_session* session = anelm_session_create(client, "Qwen/Qwen3-0.6B", NULL, options, &error);
  anelm_reply* reply =
      anelm_session_send(session, "Do I need an umbrella in Oslo?", options, &error);
  const anelm_result* result = anelm_reply_wait(reply, &error);
  if (result) puts(anelm_result_text(result));

  const int failed = error != NULL;
  if (failed) fprintf(stderr, "%s\n", anelm_error_message(error));
  anelm_session_delete(session, NULL, NULL);
  anelm_error_free(error);
  anelm_reply_free(reply);
  anelm_session_free(session);
  anelm_client_free(client);
  anelm_options_free(options);
  return failed;
}
