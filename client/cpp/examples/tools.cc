#include <anelm/anelm.h>

#include <iostream>

struct Place {
  std::string city;

  void Describe(anelm::Fields& fields) { fields.Add("city", city, "Its name in English"); }
};

int main() try {
  const anelm::Function weather = anelm::MakeFunction<Place>(
      "weather", "Gives a city's weather now",
      [](const Place& place) { return "It is raining in " + place.city; });

  const anelm::Client client;
  for (const auto& delta :
       anelm::RunTools(client, "Qwen/Qwen3-0.6B", "Do I need an umbrella in Oslo?", {weather})) {
    std::cout << delta.text << std::flush;
  }
} catch (const anelm::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
