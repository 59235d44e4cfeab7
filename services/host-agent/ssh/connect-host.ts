import { createHash } from "node:crypto";
import { connect, type Socket } from "node:net";
import ssh2, { type Client, type ConnectConfig } from "ssh2";
import type { HostKey, Login } from "../../../lib/contracts/types.js";
import { badInput, codeOf, messageOf, refused, transient } from "../../../lib/errors/slipway-error.js";
import type { RecordSet } from "../../../lib/state/record-set.js";

/** The code of the one fault that lets a host be taken for dead. */
export const HOST_UNREACHABLE = "HOST_UNREACHABLE";

const DIAL_TIMEOUT_MS = 8_000;
const NETWORK_FAULTS: Record<string, string> = {
  ECONNREFUSED: "the connection was refused",
  EHOSTUNREACH: "there is no route to the host",
  EHOSTDOWN: "the host is down",
  ENETUNREACH: "there is no route to its network",
  ETIMEDOUT: "the connection timed out",
};

function dial(address: string, port: number): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const socket = connect({ host: address, port, noDelay: true, timeout: DIAL_TIMEOUT_MS });
    const giveUp = (code: string, cause: string): void => {
      socket.destroy();
      const next = "check the address and the SSH port, and that the host is up";
      reject(transient({ code, host: address, message: `cannot reach SSH on port ${port}: ${cause}`, next }));
    };
    const onTimeout = (): void => giveUp(HOST_UNREACHABLE, `no answer in ${DIAL_TIMEOUT_MS / 1000} s`);
    // A fault of our own, such as too many open files, says nothing about the host.
    const onError = (error: Error): void => {
      const fault = NETWORK_FAULTS[String(codeOf(error))];
      giveUp(fault ? HOST_UNREACHABLE : "SSH_FAULT", fault ?? error.message);
    };
    socket.once("timeout", onTimeout).once("error", onError);
    socket.once("connect", () => resolve(socket.setTimeout(0).off("timeout", onTimeout).off("error", onError)));
  });
}

function credentials(address: string, login: Login): ConnectConfig {
  const { user: username, password, privateKey, keyPassphrase: passphrase } = login;
  const key = privateKey ? ssh2.utils.parseKey(privateKey, passphrase) : undefined;
  const usableKey = key && !(key instanceof Error) ? { privateKey, passphrase } : undefined;
  if (usableKey || password) return { username, ...usableKey, ...(password ? { password } : {}) };
  const keyProblem = key instanceof Error ? `the SSH key cannot be used (${key.message})` : "there is no SSH key";
  throw badInput({
    code: "NO_CREDENTIALS",
    host: address,
    message: `${login.keyPath && !key ? `the SSH key ${login.keyPath} could not be read` : keyProblem}, and no password`,
    next: "set ssh.passwd, or ssh.pk (with ssh.pkPasswd for a key with a passphrase)",
  });
}

function fingerprintOf(key: Buffer): string {
  return `SHA256:${createHash("sha256").update(key).digest("base64").replace(/=+$/, "")}`;
}

function explain(address: string, login: Login, error: Error & { level?: string }): Error {
  if (error.level === "client-authentication") {
    return badInput({
      code: "LOGIN_REFUSED",
      host: address,
      message: `the SSH login as ${login.user} was refused`,
      next: "check ssh.user and its password or key",
    });
  }
  const message = `the SSH handshake failed: ${messageOf(error)}`;
  return transient({ code: "SSH_FAULT", host: address, message, next: "check sshd on the host" });
}

/** A host's key is trusted on first use, and checked before any password is sent. */
export async function connectHost(address: string, login: Login, hostKeys: RecordSet<HostKey>): Promise<Client> {
  const authentication = credentials(address, login);
  const sock = await dial(address, login.port);
  const client = new ssh2.Client();
  return new Promise((resolve, reject) => {
    const hostVerifier = (key: Buffer, verdict: (trusted: boolean) => void): void => {
      const shown = fingerprintOf(key);
      const judge = ({ fingerprint }: HostKey): void => {
        if (fingerprint !== shown) {
          throw refused({
            code: "HOST_KEY_CHANGED",
            host: address,
            message: `the SSH host key has changed from ${fingerprint} to ${shown}`,
            next: `if the machine was reinstalled, run \`slipway forget-host-key ${address}\``,
          });
        }
        verdict(true);
      };
      hostKeys
        .getOrCreate(address, { fingerprint: shown })
        .then(judge)
        .catch((error: unknown) => {
          reject(error);
          sock.destroy();
        });
    };
    client.on("ready", () => resolve(client));
    client.on("error", (error) => {
      reject(explain(address, login, error));
      sock.destroy();
    });
    client.on("close", () => reject(explain(address, login, new Error("the connection was closed"))));
    const timeouts = { readyTimeout: 30_000, keepaliveInterval: 5_000, keepaliveCountMax: 3 };
    client.connect({ sock, hostVerifier, ...authentication, ...timeouts });
  });
}
