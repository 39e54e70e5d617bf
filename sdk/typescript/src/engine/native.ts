// These are the functions of shim.wat, by their numbers there.

/** stagehost build puts these around the bundle. */
declare const stagehostNative: (number: number, argument?: unknown) => unknown;
declare const stagehostImports: string[];

const firstLog = 10;
const firstImport = 14;

export const logLevels = ["debug", "info", "warn", "error"] as const;

export const native = {
  input: () => stagehostNative(0) as string,
  output: (text: string) => void stagehostNative(1, text),
  /** Writes to standard error, and traps. */
  crash: (text: string) => stagehostNative(2, text) as never,
  randomBytes: (count: number) => stagehostNative(3, count) as Uint8Array<ArrayBuffer>,
  sleep: (millis: number) => void stagehostNative(4, millis),
  encode: (text: string) => stagehostNative(5, text) as Uint8Array<ArrayBuffer>,
  decode: (bytes: ArrayBufferLike) => stagehostNative(6, bytes) as string,
  /** Runs the callbacks of promises until none is left. */
  runJobs: () => void stagehostNative(7),
  sourceMap: () => stagehostNative(8) as string,
  /** Has the engine call a function with each promise that is rejected with no handler, and again if it gets one. */
  trackRejections: (track: (promise: object, reason: unknown, isHandled: number) => void) => void stagehostNative(9, track),
  log: (level: (typeof logLevels)[number], text: string) => void stagehostNative(firstLog + logLevels.indexOf(level), text),
  callImport: (name: string, request: string) => stagehostNative(firstImport + stagehostImports.indexOf(name), request) as string,
};
