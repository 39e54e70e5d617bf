import "./globals.ts";
import type * as abi from "../abi.ts";
import { connect } from "../host.ts";
import { parse, stringify } from "../json.ts";
import { outputOf } from "../outcome.ts";
import type { Plugin } from "../plugin.ts";
import { run } from "../run.ts";
import { forgetRandom } from "./crypto.ts";
import { settle } from "./loop.ts";
import { native } from "./native.ts";
import { crash, withSourceLines } from "./stack.ts";

function runPhase(plugin: Plugin): abi.RunOutput {
  const { value: output, unhandled } = settle(run(plugin, parse(native.input()) as abi.RunInput));
  // A write that failed and was not awaited must not look like success.
  if (unhandled.length > 0 && !output.outcome) {
    Object.assign(output, outputOf(unhandled[0]));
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
