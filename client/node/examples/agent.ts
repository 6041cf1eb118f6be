// Lets a model call a function. The model must be one that can call tools.
// Usage: agent [MODEL]
import { Client, tool } from "anelm";
import { z } from "zod";

const weather = tool({
  name: "weather",
  description: "Gives a city's weather now",
  parameters: z.object({ city: z.string().describe("Its name in English") }),
  run: ({ city }) => {
    console.log(`[looking up ${city}]`);
    return `It is raining in ${city}`;
  },
});

const model = process.argv[2] ?? "Qwen/Qwen3-0.6B";
const reply = new Client().runTools(model, "Do I need an umbrella in Oslo?", [weather]);
for await (const delta of reply) process.stdout.write(delta.text);
process.stdout.write("\n");
