import { createPrivateKey } from "node:crypto";
import ssh2, { type AnyAuthMethod, type AuthHandlerMiddleware, type ParsedKey } from "ssh2";
import type { Login } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest/digest-of.js";
import { badInput, type SlipwayError } from "../../../lib/errors/slipway-error.js";

const PARSED_KEYS = 64;
// Opening a key with a passphrase is slow by design, and all hosts tend to share one.
const parsedKeys = new Map<string, ParsedKey | Error>();

/** Cloud consoles hand out PKCS #8, which ssh2 reads only in the older forms. */
function inOlderForm(text: string, passphrase: string): string {
  if (!/BEGIN (ENCRYPTED )?PRIVATE KEY/.test(text)) return text;
  try {
    const key = createPrivateKey({ key: text, passphrase });
    return key.export({ format: "pem", type: key.asymmetricKeyType === "rsa" ? "pkcs1" : "sec1" }).toString();
  } catch {
    return text;
  }
}

function parseKey(text: string, passphrase: string): ParsedKey | Error {
  const id = digestOf([text, passphrase]);
  const key = parsedKeys.get(id) ?? ssh2.utils.parseKey(inOlderForm(text, passphrase), passphrase);
  if (parsedKeys.size >= PARSED_KEYS) parsedKeys.clear();
  parsedKeys.set(id, key);
  return key instanceof Error || key.isPrivateKey() ? key : new Error("it is a public key");
}

/** The ways to log in, in the order in which they are tried. */
export class Authentication {
  private readonly methods: AnyAuthMethod[];
  private readonly keyFault: string;

  constructor(
    private readonly login: Login,
    agent: string,
  ) {
    const { user: username, password, privateKey, otherKeys, keyPassphrase, keyPath } = login;
    const keys = [privateKey, ...otherKeys].filter(Boolean).map((text) => parseKey(text, keyPassphrase));
    const broken = keys.find((key) => key instanceof Error);
    const unread = keyPath && !privateKey ? `the SSH key ${keyPath} could not be read` : "";
    this.keyFault = unread || (broken ? `an SSH key cannot be used (${broken.message})` : "");
    // The agent comes last, since its keys may use up all the tries that sshd allows.
    this.methods = [
      ...keys.flatMap((key): AnyAuthMethod[] => (key instanceof Error ? [] : [{ type: "publickey", username, key }])),
      ...(password ? [{ type: "password", username, password } as const] : []),
      ...(agent ? [{ type: "agent", username, agent } as const] : []),
    ];
    if (this.methods.length > 0) return;
    throw badInput({
      code: "NO_CREDENTIALS",
      message: `${this.keyFault || "there is no SSH key"}, and no password`,
      next: "set ssh.passwd, or ssh.pk (with ssh.pkPasswd for a key with a passphrase), or start ssh-agent",
    });
  }

  /** For one connection. The password is offered once, lest a wrong one lock the account. */
  handler(): AuthHandlerMiddleware {
    const left = [...this.methods];
    return (accepted, _partialSuccess, next) => {
      if (!accepted) return next({ type: "none", username: this.login.user });
      const fitted = left.map((method) =>
        method.type === "password" && !accepted.includes("password") ? this.interactive() : method,
      );
      const index = fitted.findIndex(({ type }) => accepted.includes(type === "agent" ? "publickey" : type));
      left.splice(index, index < 0 ? 0 : 1);
      // The library's types leave out `false`, which gives up.
      next(fitted[index] ?? (false as never));
    };
  }

  refusal(): SlipwayError {
    const message = `the SSH login as ${this.login.user} was refused${this.keyFault && `; ${this.keyFault}`}`;
    return badInput({ code: "LOGIN_REFUSED", message, next: "check the user and its password or key" });
  }

  /** Any later question, such as for a one-time code or a new password, gets an empty answer. */
  private interactive(): AnyAuthMethod {
    const answers = [this.login.password];
    return {
      type: "keyboard-interactive",
      username: this.login.user,
      prompt: (_name, _instructions, _language, prompts, finish) =>
        finish(prompts.map(({ echo }) => (echo ? "" : (answers.pop() ?? "")))),
    };
  }
}
