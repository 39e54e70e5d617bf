import { originalPositionFor, TraceMap } from "@jridgewell/trace-mapping";
import { native } from "./native.ts";

const bundlePlace = /plugin\.js:(\d+):(\d+)/;

let sourceMap: TraceMap | undefined;

/** withSourceLines has each frame in a text name the author's file and line. It drops the frames of packages and of the SDK. */
export function withSourceLines(text: string): string {
  if (!text.includes("plugin.js:")) {
    return text;
  }
  const map = (sourceMap ??= new TraceMap(native.sourceMap()));
  const lines = text.split("\n").flatMap((line) => {
    const place = bundlePlace.exec(line);
    if (!place) {
      return line.endsWith(" (native)") ? [] : line;
    }
    const { source, line: number } = originalPositionFor(map, { line: Number(place[1]), column: Number(place[2]) - 1 });
    return source ? line.replace(place[0], () => `${source}:${String(number)}`) : [];
  });
  return lines.join("\n").trimEnd();
}

/** describeError adds the name and the message, which the engine leaves out of a stack. */
export function describeError(error: Error): string {
  const cause = error.cause instanceof Error ? `\ncaused by ${describeError(error.cause)}` : "";
  return `${String(error)}\n${(error.stack ?? "").trimEnd()}${cause}`;
}

/** crash ends the module as a Go panic does, so that the host reports the first line. */
export function crash(thrown: unknown): never {
  const stack = thrown instanceof Error ? withSourceLines(thrown.stack ?? "") : "";
  const place = /([^(]+:\d+)\)?$/m.exec(stack)?.[1]?.replace(/^\s+at /, "");
  return native.crash(`panic: ${String(thrown).replaceAll("\n", " ")}${place ? ` (at ${place})` : ""}\n${stack}\n`);
}
