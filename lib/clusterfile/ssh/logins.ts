import type { Login, SshHostConfig } from "../../contracts/generated/slipway/v1/clusterfile.js";
import { show } from "../../messages.js";
import type { LocalSource } from "../local-source.js";
import type { Finding } from "../report.js";
import { parseJump } from "./jump.js";
import { KnownHosts, USUAL_KNOWN_HOSTS } from "./known-hosts.js";
import { maxBastions } from "./read-login.js";

const USUAL_KEYS: string[] = ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"];

const hasCredentials = ({ password, keyPath, privateKey }: Login): boolean =>
  Boolean(password || keyPath || privateKey);

/** Fills in what a login leaves out: from the client's files, its SSH configuration, and the defaults. */
export class Logins {
  readonly #parsed = new Map<string, KnownHosts>();
  readonly #bastions = new Map<string, Login>();

  constructor(
    private readonly local: LocalSource | undefined,
    private readonly configPath: string,
  ) {}

  /** `sshHost` is the address as written, at which SSH answers unless the configuration says otherwise. */
  complete(written: Login, sshHost: string, report: (finding: Finding) => void): Login {
    const target = this.#endpoint({ ...written, address: sshHost }, "root", report);
    const hops = written.direct || written.bastions.length > 0 ? written.bastions : this.#jumpsTo(sshHost, [], report);
    const { strictHostKeys, knownHostsPath, knownHosts } = written;
    const bastions = hops.map((hop) =>
      this.#bastion({ ...hop, strictHostKeys, knownHostsPath, knownHosts }, target, report),
    );
    return { ...target, bastions };
  }

  /** Adds the contents of the files that a login names, for hosts that are not known yet. */
  withFiles(written: Login): Login {
    const withKey = (login: Login): Login => ({ ...login, privateKey: this.#keyOf(login) });
    const knownHosts = written.strictHostKeys ? this.#knownHosts(written, undefined).join("\n") : "";
    return { ...withKey(written), bastions: written.bastions.map(withKey), knownHosts };
  }

  #entry(host: string): SshHostConfig | undefined {
    return host && this.configPath !== "none" ? this.local?.sshConfig(host, this.configPath) : undefined;
  }

  /** Many of sealer's files name a key that does not exist, and log in by password. */
  #keyOf({ privateKey, keyPath }: Login): string {
    return privateKey || (keyPath && this.local?.file(keyPath)) || "";
  }

  #knownHosts({ knownHostsPath, knownHosts }: Login, entry: SshHostConfig | undefined): string[] {
    const paths = knownHostsPath ? [knownHostsPath] : (entry?.knownHostsPaths ?? [USUAL_KNOWN_HOSTS]);
    // An unreadable file is not skipped, since it may be the one that revokes a key.
    const texts = paths.map((path) => this.local?.file(path, { failIfUnreadable: !knownHostsPath }) ?? "");
    return [knownHosts, ...texts].filter(Boolean);
  }

  #knownLines(text: string, address: string, port: number): string[] {
    const parsed = this.#parsed.get(text) ?? new KnownHosts(text);
    this.#parsed.set(text, parsed);
    return parsed.keysOf(address, port).map(({ line }) => line);
  }

  /** A bastion without credentials is offered the hosts' key, which is harmless, but never their password. */
  #bastion(hop: Login, { user, privateKey, keyPassphrase }: Login, report: (finding: Finding) => void): Login {
    const lent = hasCredentials(hop) ? {} : { privateKey, keyPassphrase: hop.keyPassphrase || keyPassphrase };
    const key = JSON.stringify([{ ...hop, knownHosts: hop.knownHosts.length }, user, lent]);
    const bastion = this.#bastions.get(key) ?? {
      ...this.#endpoint(hop, user, report, privateKey ? [] : USUAL_KEYS),
      ...lent,
    };
    this.#bastions.set(key, bastion);
    return bastion;
  }

  #endpoint(written: Login, defaultUser: string, report: (finding: Finding) => void, usualKeys = USUAL_KEYS): Login {
    const entry = this.#entry(written.address);
    // In sealer, a password without a user means root, whichever user the SSH configuration names.
    const identity = hasCredentials(written) ? undefined : entry;
    const keyPaths = hasCredentials(written) ? [] : entry?.keyPaths.length ? entry.keyPaths : usualKeys;
    const [address, port] = [entry?.address || written.address, written.port || entry?.port || 22];
    const strictHostKeys = written.strictHostKeys || Boolean(entry?.strictHostKeys);
    const known = strictHostKeys
      ? this.#knownHosts(written, entry).flatMap((text) => this.#knownLines(text, address, port))
      : [];
    const { knownHostsPath, knownHosts } = written;
    if (this.local && knownHostsPath && !knownHosts && this.local.file(knownHostsPath) === undefined) {
      const message = `${show(written.knownHostsPath)}, named by ssh.knownHosts, cannot be read`;
      report({ code: "FILE_UNREADABLE", message, next: "check the path and its permissions" });
    }
    return {
      ...written,
      address,
      port,
      user: written.user || identity?.user || defaultUser,
      privateKey: this.#keyOf(written),
      otherKeys: keyPaths.flatMap((path) => this.local?.file(path) || []),
      strictHostKeys,
      knownHosts: [...new Set(known)].join("\n"),
    };
  }

  /** As with ssh, the first jump may have jumps of its own. */
  #jumpsTo(host: string, passed: string[], report: (finding: Finding) => void): Login[] {
    const entry = this.#entry(host);
    const jumps = (entry?.jumps ?? []).map(parseJump);
    const usable = jumps.filter((jump) => jump !== undefined);
    if (entry?.hasProxyCommand || usable.length < jumps.length || passed.length > maxBastions) {
      report({
        code: "UNSUPPORTED_SSH_CONFIG",
        message: `the SSH configuration reaches ${host} by a ProxyCommand or ProxyJump that Slipway cannot follow`,
        next: "name the bastion in ssh.bastion, or write `ssh.config: none`",
      });
      return [];
    }
    const [first] = usable;
    // `Host *` with a ProxyJump also covers the bastion.
    if (!first || [...passed, host].includes(first.address)) return [];
    return [...this.#jumpsTo(first.address, [...passed, host], report), ...usable];
  }
}
