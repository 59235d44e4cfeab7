import { refused, required, transient } from "../../../../lib/errors.js";
import type { Job, Member, Placement, Space, Store, Supervisor } from "../database/database.js";
import { ordinalIn, type Workload } from "../database/workload.js";
import { unlessMetad } from "./error-codes.js";
import { JobRun } from "./job-run.js";
import { isActive, isOpen, Jobs, movesData } from "./jobs.js";
import { type MetadClient, tooOld } from "./metad-client.js";
import * as metadCalls from "./protocol.js";
import { HOST_LIST, type HostAddr, JOB_STATUS, JOB_TYPE, ONLINE } from "./protocol.js";
import type { ValueOf } from "./thrift-binary.js";

const GONE: string[] = ["SPACE_NOT_FOUND"];
const spell = ({ host, port }: HostAddr): string => `${host}:${port}`;

/** The metad that manages one StatefulSet's storaged replicas. */
export class NebulaStore implements Store {
  /** The port, and what follows a pod's name in its host name. Both are known after the first read. */
  private naming: { suffix: string; port: number } | undefined;

  constructor(
    private readonly metad: MetadClient,
    private readonly workload: Pick<Workload, "name" | "title" | "namespace" | "set">,
  ) {}

  /** The handshake cannot tell 3.0, whose job requests have other fields, from later releases. */
  async checkVersion(): Promise<void> {
    const { hosts } = await this.metad.read(metadCalls.listHosts, { type: HOST_LIST.meta });
    for (const version of hosts.length > 0 ? hosts.map((host) => host.version) : [""]) {
      const [, minor] = /^v?3\.(\d+)\./.exec(version) ?? [];
      // A nightly build is named after its day, and 3.1 came out in April 2022.
      const isRecentNightly = /^\d{4}\.\d\d\.\d\d-nightly/.test(version) && version >= "2022.05";
      if (!Number(minor) && !isRecentNightly)
        throw tooOld(version ? `metad has the version ${version}` : "metad does not report its version");
    }
  }

  async read(): Promise<Placement> {
    const { metad } = this;
    const { hosts } = await metad.read(metadCalls.listHosts, { type: HOST_LIST.storage });
    const { zones } = await metad.read(metadCalls.listZones, {});
    // metad leaves a host that has long been silent out of one answer, but never out of its zone.
    const addresses = [...hosts.map(({ address }) => address), ...zones.flatMap((zone) => zone.hosts)];
    const registered = new Map(addresses.map((address) => [spell(address), address]));
    this.learnNames([...registered.values()]);
    const online = new Set(hosts.filter(({ status }) => status === ONLINE).map(({ address }) => spell(address)));
    const zoneNames = new Map(zones.flatMap((zone) => zone.hosts.map((host) => [spell(host), zone.name])));
    const all = [...registered]
      .map(([name, address]) => {
        const own = `default_zone_${address.host}_${address.port}`;
        const zoneName = zoneNames.get(name) ?? own;
        const zone = zoneName === own ? "" : zoneName;
        return { zoneName, member: { ordinal: this.ordinalOf(address), online: online.has(name), zone } };
      })
      .sort((a, b) => a.member.ordinal - b.member.ordinal);

    const spaces: Space[] = [];
    for (const { name } of (await metad.read(metadCalls.listSpaces, {})).spaces) {
      const space = await this.readSpace(name, all);
      if (space) spaces.push(space);
    }
    return { members: all.map(({ member }) => member), spaces };
  }

  async register(members: Omit<Member, "online">[]): Promise<void> {
    for (const zone of new Set(members.map((member) => member.zone))) {
      const hosts = members.filter((member) => member.zone === zone).map(({ ordinal }) => this.addressOf(ordinal));
      if (zone) await this.metad.write(metadCalls.addHostsIntoZone, { hosts, zone, isNew: false });
      else await this.metad.write(metadCalls.addHosts, { hosts });
    }
  }

  async drop(ordinals: number[]): Promise<void> {
    await this.metad.write(metadCalls.dropHosts, { hosts: ordinals.map((ordinal) => this.addressOf(ordinal)) });
  }

  async run(job: Job, supervisor: Supervisor): Promise<void> {
    const { kind, space, leaving } = job;
    const dataType = space.eligible.some(({ zone }) => zone) ? JOB_TYPE.withinZones : JOB_TYPE.acrossZones;
    // metad strips the host's first and last characters without checking them, so the quotes are needed.
    const parameters = leaving.map((ordinal) => this.addressOf(ordinal)).map(({ host, port }) => `"${host}":${port}`);
    const order = { type: kind === "leaders" ? JOB_TYPE.leaders : dataType, parameters };
    const run = new JobRun(new Jobs(this.metad, space.id), job, order, supervisor);
    if (!run.isRemembered) await this.abandon(supervisor);
    const running = run.run().then(() => true);
    if (!(await unlessMetad(GONE, running))) supervisor.note("the space has been dropped, so it is skipped");
  }

  async abandon(supervisor: Supervisor): Promise<void> {
    const { lastJob } = supervisor;
    if (!lastJob) return;
    const jobs = new Jobs(this.metad, lastJob.space);
    const job = await unlessMetad(GONE, jobs.find(lastJob));
    if (job && isOpen(job) && (await unlessMetad(GONE, jobs.stop(job.id)))) supervisor.note(`stopped job ${job.id}`);
  }

  /** The moves of a stopped job continue, and only metad's acceptance of a new job shows that they have ended. */
  async mayMove({ id }: Space): Promise<boolean> {
    const jobs = ((await unlessMetad(GONE, new Jobs(this.metad, id).list())) ?? []).filter(movesData);
    return jobs.some(isActive) || jobs[0]?.status === JOB_STATUS.stopped;
  }

  async openJob({ id }: Space): Promise<string | undefined> {
    const job = ((await unlessMetad(GONE, new Jobs(this.metad, id).list())) ?? []).find(isOpen);
    return job && `the data job ${job.id}, which ${isActive(job) ? "is under way" : "has failed"}`;
  }

  close(): void {
    this.metad.close();
  }

  /** Returns undefined if the space has just been dropped. */
  private async readSpace(name: string, all: { zoneName: string; member: Member }[]): Promise<Space | undefined> {
    const describe = (): Promise<ValueOf<typeof metadCalls.getSpace.response> | undefined> =>
      unlessMetad(GONE, this.metad.read(metadCalls.getSpace, { name }));
    const { id, properties } = (await describe())?.space ?? {};
    if (id === undefined || !properties) return undefined;
    const { parts } = await this.metad.read(metadCalls.listParts, { space: id, ids: [] });
    // metad lists no partitions for a space that it does not know, which must not pass for an empty one.
    if (parts.length !== properties.partitionCount) {
      if (!(await describe())) return undefined;
      const message = `metad lists ${parts.length} of the ${properties.partitionCount} partitions of the space ${name}`;
      throw transient({ code: "METAD_INCONSISTENT", message, next: "run the same command again" });
    }
    const partitions = parts.map((part) => ({
      id: part.id,
      holders: part.peers.map((peer) => this.ordinalOf(peer)),
      hasLeader: part.leader.host !== "",
    }));
    const eligible = all.filter(({ zoneName }) => properties.zones.includes(zoneName)).map(({ member }) => member);
    return {
      id,
      name,
      replicaFactor: properties.replicaFactor,
      eligible,
      partitions: partitions.sort((a, b) => a.id - b.id),
    };
  }

  /** metad compares hosts as text, so new hosts are spelled like the registered ones, including the cluster domain. */
  private learnNames(registered: HostAddr[]): void {
    const { name, namespace, title, set } = this.workload;
    const whole = `.${set.spec?.serviceName}.${namespace}.svc.`;
    const namings = registered.flatMap(({ host, port }) => {
      const [pod = ""] = host.split(".");
      const suffix = host.slice(pod.length);
      const isOwn =
        ordinalIn(pod, `${name}-`) !== undefined && (suffix.startsWith(whole) || whole.startsWith(`${suffix}.`));
      return isOwn ? { suffix, port } : [];
    });
    this.naming ??= namings[0];
    if (this.naming) return;
    throw refused({
      code: "STORAGE_HOSTS_DIFFER",
      message: `metad has no host that is named after a pod of ${title}`,
      output: registered.map(spell).join("\n"),
      next: "check --metad, and register the first hosts with ADD HOSTS",
    });
  }

  private addressOf(ordinal: number): HostAddr {
    const { suffix, port } = required(this.naming, "the naming of hosts");
    return { host: `${this.workload.name}-${ordinal}${suffix}`, port };
  }

  private ordinalOf(address: HostAddr): number {
    const ordinal = ordinalIn(address.host.split(".")[0] ?? "", `${this.workload.name}-`);
    if (ordinal !== undefined && spell(this.addressOf(ordinal)) === spell(address)) return ordinal;
    throw refused({
      code: "STORAGE_HOSTS_DIFFER",
      message: `metad has the host ${spell(address)}, which is not a replica of ${this.workload.title}`,
      next: "Slipway scales only a storaged whose hosts are all of one StatefulSet: empty and drop that host",
    });
  }
}
