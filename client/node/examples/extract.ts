// Reads a sentence into a typed value.
// Usage: extract [MODEL]
import { Client } from "anelm";
import { z } from "zod";

const Person = z.object({
  name: z.string().max(40),
  age: z.int().min(0).max(150),
});

const model = process.argv[2] ?? "HuggingFaceTB/SmolLM2-135M-Instruct";
const prompt = "Ada is 36 years old. Give her name and age as JSON.";
const person = await new Client().extract(model, prompt, Person, { temperature: 0 });

console.log(`${person.name} will be ${person.age + 1} next year.`);
