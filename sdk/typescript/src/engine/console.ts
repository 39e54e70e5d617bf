import { native, type logLevels } from "./native.ts";
import { describeError, withSourceLines } from "./stack.ts";

function showable(_key: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) {
    return [...value];
  }
  return typeof value === "bigint" ? value.toString() : value;
}

function show(value: unknown): string {
  if (value instanceof Error) {
    return describeError(value);
  }
  if (typeof value !== "object") {
    return String(value); // eslint-disable-line @typescript-eslint/no-base-to-string -- it is no object
  }
  try {
    return JSON.stringify(value, showable);
  } catch {
    return "[an object that contains itself]";
  }
}

function logAt(level: (typeof logLevels)[number]) {
  return (...values: unknown[]): void => {
    native.log(level, withSourceLines(values.map(show).join(" ")));
  };
}

export const console = { debug: logAt("debug"), log: logAt("info"), info: logAt("info"), warn: logAt("warn"), error: logAt("error") };
