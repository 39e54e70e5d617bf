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

/** Leftovers are the work that was started and not awaited. */
export interface Leftovers {
  rejections: unknown[];
  timers: number;
}

/** settle runs jobs and timers until a promise is settled, and throws if that is rejected. */
export function settle(promise: Promise<void>): Leftovers {
  const endings: { isRejected: boolean; thrown?: unknown }[] = [];
  promise.then(
    () => endings.push({ isRejected: false }),
    (thrown: unknown) => endings.push({ isRejected: true, thrown }),
  );
  native.runJobs();
  while (!endings[0]) {
    fireNextTimer();
    native.runJobs();
  }
  if (endings[0].isRejected) {
    throw endings[0].thrown;
  }
  const leftovers = { rejections: [...unhandled.values()], timers: timers.size };
  unhandled.clear();
  timers.clear();
  return leftovers;
}
