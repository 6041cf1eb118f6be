// The daemon has another working directory, so a path is sent as an absolute one.

import { open, readdir, realpath, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";

import { invalid } from "./errors.js";
import { ModelService } from "./generated/anelm/v1/model_pb.js";
import type { Transport } from "./transport.js";

const WEIGHTS = /\.(gguf|safetensors)$/;

/** Makes a name absolute if it is plainly a path. */
export async function resolvePlainPath(model: string): Promise<string> {
  if (typeof model !== "string") {
    throw invalid('the first argument is the model\'s name, as in generate("my-model", "Hello")');
  }
  if (model.startsWith("~/")) return absolute(homedir() + model.slice(1));
  return /^\.\.?(\/|$)|^[^/].*\/$/s.test(model) ? absolute(model) : model;
}

/** Also takes a bare name for a path if a model lies there, and no alias has the name. */
export async function resolveModel(transport: Transport, model: string, signal: AbortSignal) {
  const name = await resolvePlainPath(model);
  if (!name || name.startsWith("/") || !(await holdsModel(name).catch(() => false))) return name;
  if (!name.includes("/")) {
    const request = { body: {}, repeatable: true, signal };
    const { aliases } = await transport.unary(ModelService.method.listAliases, request);
    if (aliases.some((alias) => alias.name === name)) return name;
  }
  return absolute(name);
}

// "link/.." is not the link's own folder, so the file system has the first word. But a GGUF file
// keeps its name, by which its other parts are found, even if it is a link.
async function absolute(path: string): Promise<string> {
  try {
    if (path.endsWith(".gguf")) return join(await realpath(dirname(path)), basename(path));
    return await realpath(path);
  } catch {
    return resolve(path);
  }
}

// A folder of sources or results that only shares a model's name does not count.
async function holdsModel(path: string): Promise<boolean> {
  if (!(await stat(path)).isFile()) {
    return (await readdir(path)).some((name) => name === "config.json" || WEIGHTS.test(name));
  }
  if (WEIGHTS.test(path)) return true;
  // Ollama's GGUF files have no extension.
  const file = await open(path);
  try {
    return (await file.read(Buffer.alloc(4))).buffer.toString() === "GGUF";
  } finally {
    await file.close();
  }
}
