import { native } from "./native.ts";

interface Timer {
  due: number;
  fire: () => void;
}

const timers = new Map<number, Timer>();
let lastTimer = 0;

export function setTimeout(callback: (...values: unknown[]) => void, millis = 0, ...values: unknown[]): number {
  const fire = (): void => {
    callback(...values);
  };
  timers.set(++lastTimer, { due: Date.now() + millis, fire });
  return lastTimer;
}

export function clearTimeout(id: number): void {
  timers.delete(id);
}

function fireNextTimer(): void {
  const [next] = [...timers].sort(([, a], [, b]) => a.due - b.due);
  if (!next) {
    throw new Error("the phase awaits a promise that nothing will settle");
  }
  const [id, { due, fire }] = next;
  timers.delete(id);
  native.sleep(Math.max(due - Date.now(), 0));
  fire();
}

/** unhandled has the reason of each rejected promise that nobody has looked at. */
const unhandled = new Map<object, unknown>();

native.trackRejections((promise, reason, isHandled) => {
  if (isHandled) {
    unhandled.delete(promise);
  } else {
    unhandled.set(promise, reason);
  }
});

/** settle runs jobs and timers until a promise has its value. Timers that are left are dropped. */
export function settle<T>(promise: Promise<T>): { value: T; unhandled: unknown[] } {
  const endings: (() => T)[] = [];
  promise.then(
    (value) => endings.push(() => value),
    (thrown: unknown) =>
      endings.push(() => {
        throw thrown;
      }),
  );
  for (;;) {
    native.runJobs();
    const [end] = endings;
    if (end) {
      const reasons = [...unhandled.values()];
      unhandled.clear();
      timers.clear();
      return { value: end(), unhandled: reasons };
    }
    fireNextTimer();
  }
}
