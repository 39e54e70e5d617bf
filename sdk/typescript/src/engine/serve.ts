import "./globals.ts";
import type * as abi from "../abi.ts";
import { connect } from "../host.ts";
import { parse, stringify } from "../json.ts";
import { outputOf } from "../outcome.ts";
import type { Plugin } from "../plugin.ts";
import { start } from "../run.ts";
import { forgetRandom } from "./crypto.ts";
import { settle } from "./loop.ts";
import { native } from "./native.ts";
import { crash, withSourceLines } from "./stack.ts";

function runPhase(plugin: Plugin): abi.RunOutput {
  const running = start(plugin, parse(native.input()) as abi.RunInput);
  const { rejections, timers } = settle(running.ended);
  const output = running.output();
  // Work that has failed or not finished must not look like success, after which the host prunes.
  if (!output.outcome && rejections.length > 0) {
    Object.assign(output, outputOf(rejections[0]));
  } else if (!output.outcome && timers > 0) {
    Object.assign(output, outputOf("the phase has returned before a timer fired; await it, or call clearTimeout"));
  }
  output.message &&= withSourceLines(output.message);
  return output;
}

/** serve answers stagehost_describe, and returns the function for stagehost_run. */
export function serve(load: () => { default?: Partial<Plugin> }): () => void {
  connect(native.callImport);
  try {
    const plugin = load().default;
    if (!plugin?.handlers) {
      throw new Error("the main file must end with: export default plugin(...)");
    }
    native.output(stringify(plugin.description));
    settle(Promise.resolve());
    forgetRandom();
    return () => {
      try {
        native.output(stringify(runPhase(plugin as Plugin)));
      } catch (thrown) {
        crash(thrown);
      }
    };
  } catch (thrown) {
    return crash(thrown);
  }
}
