// A number has 53 bits, and Kubernetes' integers have 64. One that does not fit is a bigint, so that it loses no digit.

declare global {
  interface JSON {
    rawJSON(text: string): object;
  }
}

const longNumber = /[:,[]-?\d{16}|^-?\d{16}/;

function reviveBigInt(_key: string, value: unknown, context?: { source?: string }): unknown {
  const source = context?.source ?? "";
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

function replaceBigInt(_key: string, value: unknown): unknown {
  return typeof value === "bigint" ? JSON.rawJSON(value.toString()) : value;
}

/** parse takes compact JSON. A reviver is slow, so it uses one only where there may be a need. */
export function parse(text: string): unknown {
  return longNumber.test(text) ? JSON.parse(text, reviveBigInt) : JSON.parse(text);
}

export function stringify(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch {
    return JSON.stringify(value, replaceBigInt);
  }
}

/** copy returns a value as the host would see it. */
export function copy(value: unknown): unknown {
  return parse(stringify(value ?? null));
}
