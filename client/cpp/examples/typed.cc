#include <anelm/anelm.h>

#include <iostream>

struct Person {
  std::string name;
  int age = 0;

  void Describe(anelm::Fields& fields) {
    fields.Add("name", name);
    fields.Add("age", age);
  }
};

int main() try {
  const anelm::Client client;
  const auto person = anelm::Extract<Person>(client, "HuggingFaceTB/SmolLM2-135M-Instruct",
                                             "Ada is 36. Give her name and age as JSON.",
                                             {.sampling = {.temperature = 0}});
  std::cout << person.name << " is " << person.age << '\n';
} catch (const anelm::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
