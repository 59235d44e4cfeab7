export const [WITHIN_ZONES, LEADERS, ACROSS_ZONES] = [6, 9, 10];
export const [QUEUE, RUNNING, FINISHED, FAILED, STOPPED, INVALID] = [1, 2, 3, 4, 5, 255];
const [MOVED, MOVE_FAILED, MOVING, SKIPPED] = [0, 1, 2, 3];

export const refuse = (code) => {
  throw Object.assign(new Error(`metad's error ${code}`), { metadCode: code });
};
const ownZone = (host) => `default_zone_${host.replace(":", "_")}`;
const movesData = ({ type }) => type !== LEADERS;
const isActive = ({ status }) => status === QUEUE || status === RUNNING;
const least = (items, weight) => items.toSorted((a, b) => weight(a) - weight(b))[0];

/** What NebulaGraph's metad knows and refuses, after its makers' source. Hosts are spelled NAME:PORT. */
export class MetaModel {
  /** Each registered host's zone. */
  hosts = new Map<string, string>();
  online = new Set<string>();
  spaces = [];
  jobs = [];
  /** Each time that a stopped pod held a partition. */
  losses: string[] = [];
  /** Asked at each tick, for each job that could get further. */
  holds = (_job) => false;
  failsMove = (_move, _job) => false;
  failsPlan = (_job) => false;
  stopped = new Set<string>();
  lastId = 0;

  heartbeat(host) {
    this.stopped.delete(host);
    if (this.hosts.has(host)) this.online.add(host);
    return this.hosts.has(host);
  }

  /** Kubernetes has begun to end its pod. */
  podStops(host) {
    this.online.delete(host);
    this.stopped.add(host);
    this.checkStopped();
  }

  checkStopped() {
    for (const host of this.stopped) if (this.copiesOn(host) > 0) this.losses.push(host);
  }

  copiesOn = (host, spaces = this.spaces) =>
    spaces.flatMap(({ parts }) => parts).filter(({ peers }) => peers.includes(host)).length;
  hostsIn = (zone) => [...this.hosts].filter(([, each]) => each === zone).map(([host]) => host);
  spaceById = (id) => this.spaces.find((space) => space.id === id) ?? refuse(-5);
  leaderOf = ({ leader }) => (this.online.has(leader) ? leader : undefined);

  createSpace(name, partitions, replicaFactor, zones = [...new Set(this.hosts.values())]) {
    const space = { id: ++this.lastId, name, replicaFactor, zones, parts: [] };
    const usable = zones
      .map((zone) => this.hostsIn(zone).filter((host) => this.online.has(host)))
      .filter((hosts) => hosts.length > 0);
    for (let id = 1; id <= partitions; id++) {
      const chosen = Array.from(
        { length: replicaFactor },
        (_, copy) => usable[(id * replicaFactor + copy) % usable.length],
      );
      const peers = chosen.map((hosts) => least(hosts, (host) => this.copiesOn(host, [space])));
      space.parts.push({ id, peers, leader: peers[0] });
    }
    this.spaces.push(space);
    return space;
  }

  dropSpace(name) {
    this.spaces = this.spaces.filter((space) => space.name !== name);
  }

  checkBatch(hosts) {
    if (hosts.length === 0 || hosts.some((host, index) => host === hosts[index + 1])) refuse(-2009);
  }

  addHosts(hosts, zone = "", isNew = false) {
    this.checkBatch(hosts);
    if (hosts.some((host) => this.hosts.has(host))) refuse(-2002);
    if (zone && isNew === this.hostsIn(zone).length > 0) refuse(isNew ? -2002 : -14);
    for (const host of hosts) {
      this.hosts.set(host, zone || ownZone(host));
      if (!zone) for (const space of this.spaces) space.zones = [...space.zones, ownZone(host)];
    }
  }

  dropHosts(hosts) {
    this.checkBatch(hosts);
    if (hosts.some((host) => this.copiesOn(host) > 0)) refuse(-2016);
    const isEmptied = (zone) => this.hostsIn(zone).every((host) => hosts.includes(host));
    if (this.spaces.some(({ zones, replicaFactor }) => zones.some(isEmptied) && zones.length === replicaFactor))
      refuse(-2008);
    if (hosts.some((host) => !this.hosts.has(host))) refuse(-2001);
    for (const space of this.spaces) space.zones = space.zones.filter((zone) => !isEmptied(zone));
    for (const host of hosts) this.hosts.delete(host) && this.online.delete(host);
  }

  jobsOf = (space) => this.jobs.filter((job) => job.space === this.spaceById(space).id).reverse();
  job = (space, id) => this.jobsOf(space).find((job) => job.id === id) ?? refuse(-2050);

  addJob(space, type, paras = []) {
    this.spaceById(space);
    const jobs = this.jobsOf(space);
    const underWay = jobs.find((job) => job.type === type && (isActive(job) || job.current));
    if (underWay) return underWay;
    if (movesData({ type }) && jobs.some((job) => movesData(job) && job.status === FAILED)) refuse(-2051);
    this.lastId += 2;
    this.jobs.push({
      id: this.lastId,
      space,
      type,
      paras,
      status: QUEUE,
      code: -2053,
      moves: undefined,
      recoveries: 0,
    });
    return this.jobs.at(-1);
  }

  stopJob(space, id) {
    const job = this.job(space, id);
    if (job.status === FINISHED) refuse(-2052);
    if (job.type === LEADERS && job.status === RUNNING) refuse(-2054);
    job.status = STOPPED;
    if (job.isOrphan) job.current = undefined;
    else for (const move of job.moves ?? []) if (move.result === MOVING && move !== job.current) move.result = SKIPPED;
  }

  recoverJobs(space, ids) {
    const newest = this.jobsOf(space).find((job) => movesData(job) && [FAILED, STOPPED, FINISHED].includes(job.status));
    if (!newest || newest.status === FINISHED || (ids.length > 0 && !ids.includes(newest.id))) return 0;
    Object.assign(newest, { status: QUEUE, isOrphan: false, recoveries: newest.recoveries + 1 });
    for (const move of newest.moves ?? []) if (move.result !== MOVED) move.result = MOVING;
    return 1;
  }

  /** The queue is in the leader's memory, so the next leader drives none of it. */
  loseQueue() {
    for (const job of this.jobs.filter(isActive)) Object.assign(job, { isOrphan: true, current: undefined });
  }

  /** Undefined if the balancer refuses. It takes no notice of which hosts are online. */
  planMoves({ type, paras }, space) {
    const leaving = paras.map((para) => para.replace(/^.(.*).(:\d+)$/, "$1$2"));
    const staying = space.zones.flatMap(this.hostsIn).filter((host) => !leaving.includes(host));
    const isAcross = type === ACROSS_ZONES;
    const zoneOf = (host) => this.hosts.get(host);
    const isKnown = (host) => space.zones.includes(isAcross ? ownZone(host) : zoneOf(host));
    const zonesLeft = new Set(staying.map(zoneOf)).size;
    if (!leaving.every(isKnown) || zonesLeft < (isAcross ? space.replicaFactor : space.zones.length)) return undefined;
    const parts = structuredClone(space.parts);
    const load = (host) => this.copiesOn(host, [{ parts }]);
    const mayTake = ({ peers }, from, to) =>
      isAcross ? !peers.some((peer) => zoneOf(peer) === zoneOf(to)) : zoneOf(from) === zoneOf(to) && from !== to;
    const moves = [];
    const move = (part, from, to) => {
      part.peers = part.peers.map((peer) => (peer === from ? to : peer));
      moves.push({ part: part.id, from, to, result: MOVING });
    };
    for (const from of leaving) {
      for (const part of parts.filter(({ peers }) => peers.includes(from)))
        move(
          part,
          from,
          least(
            staying.filter((to) => mayTake(part, from, to)),
            load,
          ),
        );
    }
    for (let count = -1; count < moves.length; ) {
      count = moves.length;
      for (const [from, to] of staying.flatMap((one) => staying.map((other) => [one, other]))) {
        const part =
          load(from) - load(to) > 1 && parts.find((each) => each.peers.includes(from) && mayTake(each, from, to));
        if (part) move(part, from, to);
      }
    }
    return moves;
  }

  finishMove(job, space) {
    const move = job.current;
    const part = space.parts.find(({ id }) => id === move.part);
    const hasQuorum = part.peers.filter((peer) => this.online.has(peer)).length * 2 > part.peers.length;
    const isPossible =
      hasQuorum && this.online.has(move.to) && part.peers.includes(move.from) && !part.peers.includes(move.to);
    job.current = undefined;
    move.result = isPossible && !this.failsMove(move, job) ? MOVED : MOVE_FAILED;
    if (move.result !== MOVED) return;
    part.peers = part.peers.map((peer) => (peer === move.from ? move.to : peer));
    if (part.leader === move.from) part.leader = part.peers.find((peer) => this.online.has(peer));
    this.checkStopped();
  }

  balanceLeaders() {
    for (const { parts } of this.spaces) {
      const led = (host) => parts.filter(({ leader }) => leader === host).length;
      for (const part of parts) part.leader = undefined;
      for (const part of parts)
        part.leader = least(
          part.peers.filter((peer) => this.online.has(peer)),
          led,
        );
    }
  }

  /** Takes one job of each space a little further. */
  tick() {
    for (const space of this.spaces) {
      const own = this.jobs.filter((job) => job.space === space.id && !job.isOrphan);
      const job = own.find((each) => each.current || each.status === RUNNING) ?? own.find(isActive);
      if (!job || this.holds(job)) continue;
      if (job.current) this.finishMove(job, space);
      if (job.status === QUEUE) this.startJob(job, space);
      else if (job.status === RUNNING && job.type === LEADERS) {
        this.balanceLeaders();
        Object.assign(job, { status: FINISHED, code: 0 });
      }
      if (job.status !== RUNNING || job.type === LEADERS) continue;
      job.current = job.moves.find(({ result }) => result === MOVING);
      if (!job.current)
        Object.assign(
          job,
          job.moves.every(({ result }) => result === MOVED) ? { status: FINISHED, code: 0 } : { status: FAILED },
        );
    }
  }

  startJob(job, space) {
    if (job.recoveries === 0 && !this.failsPlan(job)) job.moves = movesData(job) ? this.planMoves(job, space) : [];
    Object.assign(job, job.moves ? { status: RUNNING } : { status: FAILED, code: job.recoveries > 0 ? -17 : -2047 });
  }
}
