#include <anelm.h>
#include <stdio.h>

int main(void) {
  anelm_options* options = anelm_options_new();
  anelm_options_set_temperature(options, 0);
  anelm_options_set_json_schema(
      options,
      "{\"type\": \"object\", \"required\": [\"name\", \"age\"], \"additionalProperties\": false,"
      " \"properties\": {\"name\": {\"type\": \"string\"}, \"age\": {\"type\": \"integer\"}}}");

  anelm_error* error = NULL;
  anelm_client* client = anelm_client_new(NULL, &error);
  anelm_reply* reply = anelm_generate(client, "HuggingFaceTB/SmolLM2-135M-Instruct",
                                      "Ada is 36. Give her name and age as JSON.", options, &error);
  const char* json = anelm_reply_value(reply, &error);
  if (json) puts(json);

  const int failed = error != NULL;
  if (failed) fprintf(stderr, "%s\n", anelm_error_message(error));
  anelm_error_free(error);
  anelm_reply_free(reply);
  anelm_client_free(client);
  anelm_options_free(options);
  return failed;
}
