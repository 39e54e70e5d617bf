import type * as abi from "./abi.ts";
import { HostError } from "./host.ts";

/** Ending is what a phase throws to end the pass. The reason is CamelCase. */
abstract class Ending extends Error {
  abstract readonly outcome: abi.Outcome;

  constructor(
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

/** Not yet. The next pass comes when anything that this one read changes, or after 30 seconds. */
export class Wait extends Ending {
  readonly outcome = "wait";
}

/** The object cannot work as specified. The next pass comes only on change. */
export class Stop extends Ending {
  readonly outcome = "stop";
}

/** Leaves the object alone: no further phase, finalizer, prune or Ready condition. */
export class Skip extends Ending {
  readonly outcome = "skip";
}

/** An ordinary failure with a reason of your choice. */
export class Retry extends Ending {
  readonly outcome = "retry";
}

/** Stop for fields of the object, as in new Invalid({ "spec.size": "must be odd" }). */
export class Invalid extends Stop {
  readonly fields: abi.FieldError[];

  constructor(problems: Record<string, string>) {
    const fields = Object.entries(problems).map(([field, message]) => ({ field, message }));
    super("Invalid", fields.map(({ field, message }) => `${field}: ${message}`).join("\n"));
    this.fields = fields;
  }
}

/** The engine throws these for a mistake in the code. They count as a crash, and so roll a new version back. */
const bugs = new Set(["TypeError", "ReferenceError", "RangeError", "InternalError"]);

/** outputOf returns what a thrown value means to the host. It throws a bug again. */
export function outputOf(thrown: unknown): abi.RunOutput {
  if (!(thrown instanceof Error)) {
    return { outcome: "retry", message: String(thrown) };
  }
  if (bugs.has(thrown.name)) {
    throw thrown;
  }
  const { message } = thrown;
  for (let cause: unknown = thrown; cause instanceof Error; cause = cause.cause) {
    if (cause instanceof Ending) {
      return { outcome: cause.outcome, reason: cause.reason, message, fields: cause instanceof Invalid ? cause.fields : undefined };
    }
    if (cause instanceof HostError) {
      return { outcome: "retry", reason: cause.reason, message };
    }
  }
  return { outcome: "retry", message };
}
