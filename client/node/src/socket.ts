// Finds the daemon's socket, and checks whose it is.

import { execFile } from "node:child_process";
import { once } from "node:events";
import { stat } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { homedir } from "node:os";
import { promisify } from "node:util";

import { AnelmError, invalid, messageOf } from "./errors.js";

const MACOS = process.platform === "darwin";
// Node would cut a longer path short, and connect to whatever is there.
const MAX_PATH_BYTES = MACOS ? 103 : 107;

const CAUSES: Partial<Record<string, string>> = {
  ENOENT: "no such socket",
  ENOTDIR: "no such socket",
  ECONNREFUSED: "nothing listens on it",
  EACCES: "this user has no permission to use it",
  EPERM: "this user has no permission to use it",
  EAGAIN: "its server accepts no connections",
};

export interface SocketSearch {
  paths: string[];
  /** Whether the user named the path. */
  chosen: boolean;
}

export function planSearch(socket: string | undefined): SocketSearch {
  const address = socket || process.env.ANELM_SOCKET;
  if (!address) return { paths: defaultSockets(), chosen: false };
  const path = address.replace(/^unix:(\/\/)?/, "");
  if (!path)
    throw invalid("the socket's address has no path; write it as unix:/path/to/anelm.sock");
  return { paths: [path], chosen: true };
}

function defaultSockets(): string[] {
  const inHome = (path: string) => {
    try {
      return [`${homedir()}/${path}`];
    } catch {
      return []; // A container's user may have no home.
    }
  };
  if (MACOS) {
    return [...inHome("Library/Application Support/anelm/anelm.sock"), "/var/run/anelm.sock"];
  }
  const runtime = process.env.XDG_RUNTIME_DIR;
  return [
    ...(runtime ? [`${runtime}/anelm/anelm.sock`] : []),
    ...inHome(".local/state/anelm/anelm.sock"),
    "/run/anelm/anelm.sock",
  ];
}

/** Connects to the first path that answers. `NO_DAEMON` or `UNTRUSTED_SOCKET`, with nothing sent. */
export async function openSocket({ paths, chosen }: SocketSearch): Promise<Socket> {
  const tried = [];
  let remedy = "";
  for (const path of paths) {
    if (Buffer.byteLength(path) > MAX_PATH_BYTES) {
      tried.push(`${path} (too long for a socket's path)`);
      remedy = "start `anelmd` with a shorter --socket, and use that";
      continue;
    }
    try {
      return await openChecked(path);
    } catch (error) {
      if (error instanceof AnelmError) throw error;
      const code = (error as NodeJS.ErrnoException).code ?? "";
      tried.push(`${path} (${CAUSES[code] ?? messageOf(error)})`);
      remedy = ["EACCES", "EPERM"].includes(code)
        ? "ask its owner for access, or start your own `anelmd` and use its socket"
        : `start one with \`anelmd --socket '${path}'\``;
    }
  }
  if (!chosen) {
    remedy =
      "start one with `anelmd`, or have it start on demand with `anelmctl service install`; " +
      "`anelmctl doctor` finds other causes";
  }
  throw new AnelmError("NO_DAEMON", `no daemon answers at ${tried.join(" or ")}; ${remedy}`);
}

// Node cannot ask who a socket's peer is. The file's owner stands in for that: it is whoever bound
// the socket. It is read on both sides of the connect, in case the file is replaced between them.
async function openChecked(path: string): Promise<Socket> {
  const before = await stat(path);
  const socket = connect({ path });
  try {
    await once(socket, "connect");
    socket.on("error", () => undefined); // One that comes now leaves it destroyed.
    for (const { uid } of [before, await stat(path)]) {
      if (await isTrusted(uid)) continue;
      throw new AnelmError(
        "UNTRUSTED_SOCKET",
        `the server at ${path} belongs to user ${uid}, not to you, root or anelm's service ` +
          "account, so nothing was sent; start your own `anelmd` and use its socket",
      );
    }
    if (socket.destroyed) throw new Error("its server hung up");
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

async function isTrusted(uid: number): Promise<boolean> {
  if (uid === 0 || uid === process.geteuid?.()) return true;
  // Node has no getpwnam, and macOS keeps its accounts outside /etc/passwd.
  return promisify(execFile)("/usr/bin/id", ["-u", MACOS ? "_anelm" : "anelm"]).then(
    ({ stdout }) => Number.parseInt(stdout) === uid,
    () => false,
  );
}
