import { once } from "node:events";
import { createServer } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { LEADERS, MetaModel, refuse } from "./meta-model.js";
import { binary, compact, frame, i32, i64, list, map, receiver, struct } from "./wire.js";

const [REPLY, EXCEPTION] = [2, 3];
const [ADD, SHOW_ALL, SHOW, STOP, RECOVER] = [1, 2, 3, 4, 5];
const JOB_WRITES = { [ADD]: "add", [STOP]: "stop", [RECOVER]: "recover" };
const EXECUTES = ["addHosts", "addHostsIntoZone", "dropHosts"];

const address = (host = ":0") => struct({ 1: binary(host.split(":")[0]), 2: i32(Number(host.split(":")[1])) });
const hostsOf = (addresses) => addresses.map((each) => `${each[1]}:${each[2]}`);

/** Stands in for three members of metad, on the wire. NebulaGraph itself cannot be had for tests. */
export class StandInMetad extends MetaModel {
  version = "3.8.0";
  /** The index of the member that leads. There is none during an election. */
  leader = 0;
  /** The member that each takes for the leader, where that is not the real one. */
  rumours = {};
  /** As `${what} ${arguments}`, whether or not they were refused. */
  writes: string[] = [];
  /** Each sees a call, as { name, write, request, member }. It may wait, and may give a code, "hang up" or "no method". */
  before = (_call): unknown => undefined;
  after = (_call): unknown => undefined;
  members = [];

  /** `listenOn` gives the arguments of each member's `listen`. */
  async start({ tls = undefined, listenOn = (_index) => [0, "127.0.0.1"], nameOf = undefined } = {}) {
    for (const index of [0, 1, 2]) {
      const sockets = new Set();
      const serve = (socket) => {
        sockets.add(socket.on("error", () => undefined).on("close", () => sockets.delete(socket)));
        const receive = receiver((message) => this.answer(index, message, socket));
        socket.on("data", (bytes) => (bytes[0] === 0x16 ? socket.destroy() : receive(bytes)));
      };
      const server = tls ? createTlsServer(tls, serve) : createServer(serve);
      await once(server.listen(...listenOn(index)), "listening");
      this.members.push({ server, sockets, name: nameOf?.(index) ?? `127.0.0.1:${server.address().port}` });
    }
    this.timer = setInterval(() => this.tick(), 25);
    return this;
  }

  elect(index) {
    this.leader = index;
    this.loseQueue();
  }

  kill(index) {
    const { server, sockets } = this.members[index];
    server.close();
    for (const socket of sockets) socket.destroy();
  }

  stop() {
    clearInterval(this.timer);
    for (const index of this.members.keys()) this.kill(index);
  }

  async answer(member, { name, sequence, body: { 1: request } }, socket) {
    const isServed = name === "verifyClientVersion" || member === this.leader;
    const write = isServed && (EXECUTES.includes(name) ? name : name === "runAdminJob" && JOB_WRITES[request[2]]);
    const call = { name, write, request, member };
    let instead = await this.before(call);
    let [code, fields] = [isServed ? 0 : -4, {}];
    if (isServed && !instead) {
      if (write) this.writes.push([write, ...(name === "runAdminJob" ? request[4] : hostsOf(request[1]))].join(" "));
      try {
        fields = this.handlers[name](request) ?? {};
      } catch (error) {
        code = error.metadCode ?? (await Promise.reject(error));
      }
      instead = await this.after(call);
    }
    if (instead === "hang up") return socket.destroy();
    if (instead === "no method")
      return socket.write(frame(name, EXCEPTION, sequence, struct({ 1: binary("no such method"), 2: i32(1) })));
    const leader = address(code === -4 ? this.members[this.rumours[member] ?? this.leader]?.name : undefined);
    const common = EXECUTES.includes(name) ? { 2: struct({}), 3: leader } : { 2: leader };
    socket.write(
      frame(name, REPLY, sequence, struct({ 0: struct({ 1: i32(instead || code), ...common, ...fields }) })),
    );
  }

  describeJob({ id, space, type, paras, status, code, moves = [] }, isShown) {
    const blob = ({ part, from, to, result }) =>
      compact(
        struct({
          1: binary(`${id}, ${space}:${part}`),
          2: binary(`${from}->${to}`),
          3: i32(result),
          4: i64(1_800_000_000),
          5: i64(0),
        }),
      );
    const all = isShown && type !== LEADERS ? [...paras, ...moves.map(blob), String(paras.length)] : paras;
    return struct({
      1: i32(space),
      2: i32(id),
      3: i32(type),
      4: list(all.map(binary)),
      5: i32(status),
      6: i64(1_800_000_000),
      7: i64(0),
      8: i32(code),
    });
  }

  runJob({ 1: space, 2: op, 3: type, 4: paras }) {
    this.spaceById(space);
    const ids = paras.map(Number);
    if ([SHOW, STOP].includes(op) && (ids.length !== 1 || !ids[0])) refuse(-2009);
    if (op === ADD) return { 1: i32(this.addJob(space, type, paras).id) };
    if (op === SHOW_ALL) return { 2: list(this.jobsOf(space).map((job) => this.describeJob(job, false))) };
    if (op === SHOW) return { 2: list([this.describeJob(this.job(space, ids[0]), true)]), 3: list([]) };
    if (op === STOP) return this.stopJob(space, ids[0]) ?? {};
    return op === RECOVER ? { 4: i32(this.recoverJobs(space, ids)) } : refuse(-2009);
  }

  handlers = {
    verifyClientVersion: ({ 1: version }) =>
      version === "3.0.0" && !this.version.startsWith("2.") ? {} : refuse(-3061),
    listSpaces: () => ({
      3: list(this.spaces.map(({ id, name }) => struct({ 1: struct({ 1: i32(id) }), 2: binary(name) }))),
    }),
    getSpace: ({ 1: name }) => {
      const { id, parts, replicaFactor, zones } = this.spaces.find((space) => space.name === name) ?? refuse(-5);
      const properties = {
        1: binary(name),
        2: i32(parts.length),
        3: i32(replicaFactor),
        4: binary("utf8"),
        5: binary("utf8_bin"),
        6: struct({ 1: i32(2) }),
        7: list(zones.map(binary)),
      };
      return { 3: struct({ 1: i32(id), 2: struct(properties) }) };
    },
    listHosts: ({ 1: type }) => {
      const isMeta = type === 2;
      const item = (host) =>
        struct({
          1: address(host),
          2: i32(isMeta || this.online.has(host) ? 0 : 1),
          3: map([]),
          4: map([]),
          5: i32(isMeta ? 1 : 2),
          6: binary("abc"),
          8: binary(this.version),
        });
      return { 3: list((isMeta ? this.members.map(({ name }) => name) : [...this.hosts.keys()]).map(item)) };
    },
    listZones: () => ({
      3: list(
        [...new Set(this.hosts.values())].map((zone) =>
          struct({ 1: binary(zone), 2: list(this.hostsIn(zone).map(address)) }),
        ),
      ),
    }),
    listParts: ({ 1: id }) => {
      const item = (part) =>
        struct({
          1: i32(part.id),
          2: this.leaderOf(part) && address(part.leader),
          3: list(part.peers.map(address)),
          4: list(part.peers.filter((peer) => !this.online.has(peer)).map(address)),
        });
      return { 3: list((this.spaces.find((space) => space.id === id)?.parts ?? []).toReversed().map(item)) };
    },
    addHosts: ({ 1: hosts }) => this.addHosts(hostsOf(hosts)),
    addHostsIntoZone: ({ 1: hosts, 2: zone, 3: isNew }) => this.addHosts(hostsOf(hosts), zone, isNew),
    dropHosts: ({ 1: hosts }) => this.dropHosts(hostsOf(hosts)),
    runAdminJob: (request) => ({ 3: struct(this.runJob(request)) }),
  };
}
