import { hostObservationCodec } from "../../../../lib/contracts/codecs.js";
import type { ClusterRecord, HeldLogin, HostObservation, HostSpec, Login } from "../../../../lib/contracts/types.js";
import { digestOf } from "../../../../lib/digest.js";
import { type ProblemFields, problem } from "../../../../lib/errors.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { coalesce } from "../../../../lib/waiting.js";
import { readWatch, updateWatch } from "./stored-checks.js";

/** pam_faillock locks an account at the third failure by default, and a directory counts those of all hosts. */
const REFUSALS_AT_MOST = 2;
/** Hosts that are down tell nothing of a password, and each takes seconds. */
const SILENT_HOSTS_AT_MOST = 16;
/** By default, pam_faillock and fail2ban have forgotten a refusal well before this. */
const HOLD_MS = 3_600_000;

const isRefusal = ({ error }: HostObservation): boolean =>
  error?.code === "LOGIN_REFUSED" || error?.code === "CANNOT_BECOME_ROOT";

/** The accounts and passwords on the way to a host. It is empty for a login by keys alone. */
const passwordsOf = (login: Login | undefined): string[][] =>
  (login ? [login, ...login.bastions] : []).flatMap(({ user, password, sudoPassword }) =>
    password || sudoPassword ? [[user, password, sudoPassword]] : [],
  );

const notTried = (fields: ProblemFields): HostObservation =>
  hostObservationCodec.create({ error: problem({ ...fields, check: "login" }) });

/** How one password has fared in one check. */
class PasswordTrial {
  isProved = false;
  refusals = 0;
  silences = 0;
  readonly attempts = new Set<Promise<unknown>>();

  /** Until a host has accepted the password, no more attempts run than may still be refused. */
  get hasRoom(): boolean {
    return this.isProved || this.refusals + this.attempts.size < REFUSALS_AT_MOST;
  }

  async attempt(logIn: () => Promise<HostObservation>): Promise<HostObservation> {
    const attempt = logIn()
      .then((observation) => {
        if (observation.facts) this.isProved = true;
        else if (isRefusal(observation)) this.refusals++;
        else this.silences++;
        return observation;
      })
      .finally(() => this.attempts.delete(attempt));
    this.attempts.add(attempt);
    return attempt;
  }
}

/**
 * Keeps a server's checks from locking accounts. A password is tried on few hosts before it is sent to all, and a
 * login that was refused is held. It gets a second try, since a host that is booting refuses a correct login too.
 * After that, only a person's `status` tries a password again. One gate serves one check.
 */
export class LoginGate {
  private readonly trials = new Map<string, PasswordTrial>();
  /** The hosts that this gate has held, and lets through no more. */
  private readonly refusing = new Set<string>();
  private readonly unstored = new Map<string, HeldLogin[]>();

  /** Without a signal the gate serves a caller. It then holds nothing back, and only notes the outcomes. */
  private constructor(
    private readonly context: ServiceContext,
    private readonly record: ClusterRecord,
    private held: HeldLogin[],
    private readonly signal: AbortSignal | undefined,
  ) {}

  static async forCaller(context: ServiceContext, record: ClusterRecord): Promise<LoginGate> {
    return new LoginGate(context, record, (await readWatch(context, record)).heldLogins, undefined);
  }

  static async forServer(context: ServiceContext, record: ClusterRecord, signal: AbortSignal): Promise<LoginGate> {
    return new LoginGate(context, record, (await readWatch(context, record)).heldLogins, signal);
  }

  readonly logIn = async (host: HostSpec, logIn: () => Promise<HostObservation>): Promise<HostObservation> => {
    if (!this.signal) return this.noting(host, await logIn());
    this.signal.throwIfAborted();
    if (this.isHeld(host)) return this.heldBack(host);
    const passwords = passwordsOf(host.ssh);
    if (passwords.length === 0) return this.noting(host, await logIn(), true);

    const trial = this.trials.get(digestOf(passwords)) ?? new PasswordTrial();
    this.trials.set(digestOf(passwords), trial);
    while (!trial.hasRoom && trial.attempts.size > 0) await Promise.race(trial.attempts);
    this.signal.throwIfAborted();
    if (!trial.hasRoom) return this.hold(host).then(() => this.heldBack(host));
    if (!trial.isProved && trial.silences >= SILENT_HOSTS_AT_MOST) {
      const message = `the login was not tried, since ${SILENT_HOSTS_AT_MOST} hosts with the same password did not answer`;
      return notTried({ code: "LOGIN_NOT_TRIED", host: host.address, message, next: "bring those hosts back" });
    }
    const observation = await trial.attempt(logIn);
    return this.noting(host, observation, trial.isProved);
  };

  /** Whether a check would leave this host's login untried. */
  isHeld(host: HostSpec): boolean {
    const hold = this.holdOf(host);
    return hold !== undefined && (this.refusing.has(host.address) || !(Date.parse(hold.until) <= Date.now()));
  }

  private holdOf(host: HostSpec): HeldLogin | undefined {
    return this.held.find(
      ({ address, loginDigest }) => address === host.address && this.digestsOf(host).includes(loginDigest),
    );
  }

  /** The current key's digest comes first. The others keep a hold through a rotation of the pool's keys. */
  private digestsOf({ ssh }: HostSpec): string[] {
    return this.context.keyring.signatures(this.record.pool, "held-login", digestOf(ssh ?? {}));
  }

  private heldBack({ address, ssh }: HostSpec): HostObservation {
    const { name } = this.record;
    return notTried({
      code: "LOGIN_HELD",
      host: address,
      message: `the stored login as ${ssh?.user} was refused, so the server has not tried it this time`,
      next: `replace it with \`slipway set-login --cluster ${name}\`, or try it again with \`slipway status --cluster ${name}\``,
    });
  }

  /** A hold is stored at once, since the check may never finish. */
  private async noting(host: HostSpec, observation: HostObservation, mayRetrySoon = false): Promise<HostObservation> {
    if (isRefusal(observation)) await this.hold(host, mayRetrySoon);
    else if (observation.facts && this.held.some(({ address }) => address === host.address)) await this.store(host, []);
    return observation;
  }

  /** The second try may come with the next check if the login is by key, or its password works on other hosts. */
  private hold(host: HostSpec, mayRetrySoon = false): Promise<void> {
    const [{ address }, count] = [host, (this.holdOf(host)?.count ?? 0) + 1];
    const isFinal = count > 1 && passwordsOf(host.ssh).length > 0;
    const until = isFinal ? "" : new Date(Date.now() + (count === 1 && mayRetrySoon ? 0 : HOLD_MS)).toISOString();
    this.refusing.add(address);
    return this.store(host, [{ address, loginDigest: this.digestsOf(host)[0] ?? "", until, count }]);
  }

  private store(host: HostSpec, holds: HeldLogin[]): Promise<void> {
    this.held = [...this.held.filter(({ address }) => address !== host.address), ...holds];
    this.unstored.set(host.address, holds);
    return this.flush();
  }

  /** A thousand hosts may be held at once, and share a few writes. */
  private readonly flush: () => Promise<void> = coalesce(() => {
    const changes = new Map(this.unstored);
    this.unstored.clear();
    return updateWatch(this.context, this.record, ({ heldLogins }) => ({
      heldLogins: [...heldLogins.filter(({ address }) => !changes.has(address)), ...[...changes.values()].flat()],
    }));
  });
}
