export interface ClientOptions {
  /** The daemon's socket. Default: `ANELM_SOCKET`, else the user's own, else the system's. */
  socket?: string;
  /**
   * Owns the names of this client's sessions: up to 128 printable ASCII characters. The default is
   * the executable's name, which all Node programs share.
   */
  app?: string;
  /** For each call that sets none. Default: no limit, since a call may have to download a model. */
  timeoutMs?: number;
  /** Refuses a call that would have to download a model. */
  noDownloads?: boolean;
  /** How long a call waits for a daemon that has gone away. Default 5000; 0 never tries again. */
  reconnectTimeoutMs?: number;
}

/** What every call takes. */
export interface CallOptions {
  /** Hangs up. The call throws the signal's reason. */
  signal?: AbortSignal;
  /** For the whole call, to the end of its stream; then it fails with `DEADLINE_EXCEEDED`. */
  timeoutMs?: number;
}

export interface ProgressOptions extends CallOptions {
  /** Hears what the call is waiting for. If it throws, the call ends with that error. */
  onProgress?: (progress: Progress) => void;
}

export interface Progress {
  /** The first two count bytes, and the others tokens, programs and checks. */
  stage: "downloading" | "loading" | "reading_prompt" | "compiling" | "checking" | "unknown";
  done: number;
  /** 0 when unknown. */
  total: number;
  /** The file in hand, or the cause of a pause, if any. */
  item: string;
}

/** "interactive" when a person waits for each token, and "background" when nobody does. */
export type Priority = "interactive" | "normal" | "background";
