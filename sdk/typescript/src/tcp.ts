import type * as abi from "./abi.ts";
import { fromBase64, HostError, send, toBase64, type Data } from "./host.ts";

/** Connection is closed by the host when the pass ends, at the latest. With no timeout, a call waits as long as the plugin's limits allow. */
export class Connection {
  constructor(private readonly connection: number) {}

  async write(data: Data, timeoutMillis?: number): Promise<void> {
    await send("tcp_write", { connection: this.connection, data: toBase64(data), timeoutMillis });
  }

  /** Returns as soon as there is any data, and undefined at the end. A timeout is a HostError with reason Timeout. */
  async read(timeoutMillis?: number): Promise<Uint8Array | undefined> {
    const { data, eof } = await send("tcp_read", { connection: this.connection, max: 64 << 10, timeoutMillis });
    if (data) {
      return fromBase64(data);
    }
    if (!eof) {
      throw new HostError({ reason: "Timeout", message: "the peer sent nothing in time" });
    }
    return undefined;
  }

  async close(): Promise<void> {
    await send("tcp_close", { connection: this.connection });
  }
}

/** connect opens a connection to a granted host:port. The host does the handshake if tls is set. */
export async function connect(address: string, options?: Omit<abi.TCPOpenRequest, "address">): Promise<Connection> {
  return new Connection((await send("tcp_open", { address, ...options })).connection);
}
