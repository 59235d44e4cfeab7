import { connect } from "node:net";
import type { Duplex } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import type { Client, ClientChannel } from "ssh2";
import { badInput, codeOf, messageOf, type SlipwayError, transient } from "../../../lib/errors.js";

/** Only this error code lets the planner treat a host as dead. */
export const HOST_UNREACHABLE = "HOST_UNREACHABLE";
export const SSH_FAULT = "SSH_FAULT";

const DIAL_TIMEOUT_MS = 8_000;
const SILENCE = `no answer in ${DIAL_TIMEOUT_MS / 1000} s`;
const NETWORK_ERRORS: Record<string, string> = {
  ECONNREFUSED: "the connection was refused",
  EHOSTUNREACH: "there is no route to the host",
  EHOSTDOWN: "the host is down",
  ENETUNREACH: "there is no route to its network",
  ETIMEDOUT: "the connection timed out",
};
const PROHIBITED = 1;

function cannotReach(code: string, port: number, cause: string): SlipwayError {
  const next = "check the address and the SSH port, and that the host is up";
  return transient({ code, message: `cannot reach SSH on port ${port}: ${cause}`, next });
}

export function dial(host: string, port: number): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const socket = connect({ host, port, noDelay: true, timeout: DIAL_TIMEOUT_MS });
    const giveUp = (code: string, cause: string): void => {
      socket.destroy();
      reject(cannotReach(code, port, cause));
    };
    const onTimeout = (): void => giveUp(HOST_UNREACHABLE, SILENCE);
    // A local error, such as too many open files, does not show that the host is down.
    const onError = (error: Error): void => {
      const fault = NETWORK_ERRORS[String(codeOf(error))];
      giveUp(fault ? HOST_UNREACHABLE : SSH_FAULT, fault ?? error.message);
    };
    socket.once("timeout", onTimeout).once("error", onError);
    socket.once("connect", () => resolve(socket.setTimeout(0).off("timeout", onTimeout).off("error", onError)));
  });
}

/** Returns the SSH reason code for a channel that the server refused to open, or undefined for any other error. */
export function refusalOf(error: unknown): number | undefined {
  return error instanceof Error && "reason" in error && typeof error.reason === "number" ? error.reason : undefined;
}

export const isProhibited = (error: unknown): boolean => refusalOf(error) === PROHIBITED;

/** Opens a TCP connection from the client's host. Returns undefined if `timeout` resolves before the server answers. */
export function forward(
  client: Client,
  host: string,
  port: number,
  timeout: (answered: AbortSignal) => Promise<void> = pause,
): Promise<ClientChannel | undefined> {
  return new Promise((resolve, reject) => {
    const answered = new AbortController();
    let late = false;
    client.forwardOut("127.0.0.1", 0, host, port, (error, channel) => {
      answered.abort();
      if (error) reject(error);
      else if (late) channel.close();
      else resolve(channel);
    });
    const giveUp = (): void => {
      late = true;
      resolve(undefined);
    };
    timeout(answered.signal).catch(reject).then(giveUp, reject);
  });
}

function pause(signal: AbortSignal): Promise<void> {
  return delay(DIAL_TIMEOUT_MS, undefined, { signal, ref: false });
}

/**
 * Pings the server by cancelling a forwarding that was never requested, which every server answers. The keep-alive
 * detects a dead server.
 */
function roundTrip(client: Client): Promise<void> {
  return new Promise((resolve, reject) => {
    const onLost = (): void => reject(new Error("the connection was lost"));
    client.unforwardIn("127.0.0.1", 1, (error) => {
      client.off("error", onLost).off("close", onLost);
      if (error?.message.startsWith("Unable to unbind") === false) onLost();
      else resolve();
    });
    client.once("error", onLost).once("close", onLost);
  });
}

/** Connects through a bastion. The host counts as unreachable only if the bastion itself still answers. */
export async function dialThrough(bastion: Client, host: string, port: number): Promise<Duplex> {
  try {
    // The timeout starts once the bastion has the request, and its answer may be queued behind other hosts' data.
    const channel = await forward(bastion, host, port, async (answered) => {
      await roundTrip(bastion);
      await pause(answered);
      await roundTrip(bastion);
    });
    if (channel) return channel;
  } catch (error) {
    if (isProhibited(error)) {
      const next = "allow it with AllowTcpForwarding and PermitOpen in the bastion's sshd_config";
      throw badInput({
        code: "BASTION_REFUSES",
        message: `the bastion does not forward connections to port ${port} of this host`,
        next,
      });
    }
    const isDown =
      refusalOf(error) !== undefined && /refused|no route|unreachable|timed out|is down/i.test(messageOf(error));
    throw cannotReach(isDown ? HOST_UNREACHABLE : SSH_FAULT, port, `from the bastion: ${messageOf(error)}`);
  }
  throw cannotReach(HOST_UNREACHABLE, port, `from the bastion: ${SILENCE}`);
}
