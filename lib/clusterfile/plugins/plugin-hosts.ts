import type { HostSpec } from "../../contracts/generated/slipway/v1/clusterfile.js";
import { HostAddresses } from "../addresses.js";
import type { Field } from "../field.js";
import type { Report } from "../report.js";

const MAX_ADVICE = 20;

/** What is known of the cluster that plugins are for. */
export interface PluginContext {
  hosts: HostSpec[];
  privateAddresses: ReadonlyMap<string, string | null>;
  env: Record<string, string>;
}

/** The hosts that the plugins of one file refer to. An image's plugins have no context. */
export class PluginHosts {
  readonly roles: ReadonlySet<string>;
  /** Run once all plugins are read, since a later one may add labels. */
  readonly finalChecks: ((hosts: HostSpec[]) => void)[] = [];
  readonly #listed: ReadonlySet<string>;
  readonly #addresses: HostAddresses;
  #adviceGiven = 0;

  constructor(
    report: Report,
    readonly context: PluginContext | undefined,
  ) {
    this.roles = new Set(["master", "node", ...(context?.hosts ?? []).flatMap(({ roles }) => roles)]);
    this.#listed = new Set(context?.hosts.map(({ address }) => address));
    this.#addresses = new HostAddresses(report, true);
  }

  /** Advice takes a look at every host, so only so much is given. */
  mayAdvise(): boolean {
    return this.#adviceGiven++ < MAX_ADVICE;
  }

  /** Addresses and ranges, with commas between them. */
  read(text: string, place: Field): string[] {
    const addresses = this.#addresses.add(text, place.line).flatMap((address) => {
      const inner = this.context?.privateAddresses.get(address);
      if (inner !== null) return inner ?? address;
      place.error("INVALID_ADDRESS", `names ${address}, which several hosts share`, "use their private addresses");
      return [];
    });
    const [stranger, ...more] = addresses.filter((address) => this.context && !this.#listed.has(address));
    if (stranger) {
      const what = `names ${stranger}${more.length > 0 ? ` and ${more.length} more` : ""}, which the Cluster does not list`;
      place.warn("NO_EFFECT", what, "correct it, unless the host is to be added later");
    }
    return addresses;
  }
}
