import type * as abi from "./abi.ts";
import { fromBase64, send, toBase64, type Data } from "./host.ts";

export interface Executed {
  exitCode: number;
  stdout: Uint8Array;
  stderr: Uint8Array;
}

/** exec runs a command in a Pod, whatever its exit code. The audit log shows the command, so a secret belongs in stdin. */
export async function exec(request: Omit<abi.ExecRequest, "stdin"> & { stdin?: Data }): Promise<Executed> {
  const { exitCode, stdout, stderr } = await send("kube_exec", { ...request, stdin: request.stdin && toBase64(request.stdin) });
  return { exitCode, stdout: fromBase64(stdout), stderr: fromBase64(stderr) };
}
