import { expect, onTestFinished, test } from "vitest";
import { parseMetadAddress } from "../../../lib/cluster/storage-goal.js";
import { routesTo } from "../../../services/kube/storage/database/routes.js";
import { MetadClient } from "../../../services/kube/storage/nebula/metad-client.js";
import { addHosts, listSpaces } from "../../../services/kube/storage/nebula/protocol.js";
import { StandInMetad } from "../../support/nebula/stand-in-metad.js";
import { selfSigned } from "../../support/self-signed.js";

const HOSTS = { hosts: [{ host: "storaged-0", port: 9779 }] };

async function metadWith(tls = undefined) {
  const metad = await new StandInMetad().start({ tls });
  onTestFinished(() => metad.stop());
  const clientOf = (members, terms = {}) => {
    const client = new MetadClient({
      addresses: members.map((index) => parseMetadAddress(metad.members[index].name)),
      routesTo: (address) => routesTo({}, address, { namespace: "", mayDial: true }),
      ...terms,
    });
    onTestFinished(() => client.close());
    return client;
  };
  return { metad, clientOf };
}

const problemOf = (call) =>
  call.then(
    () => undefined,
    (error) => error.problems[0],
  );

test("a write follows redirects over several hops, and is made once", async () => {
  const { metad, clientOf } = await metadWith();
  Object.assign(metad, { leader: 2, rumours: { 0: 1 } });
  const client = clientOf([0]);
  await client.write(addHosts, HOSTS);
  expect([metad.writes, client.leader]).toEqual([["addHosts storaged-0:9779"], metad.members[2].name]);
});

test("a call outlasts a dead member, an election, a member that names itself, and a lapsed lease", async () => {
  const { metad, clientOf } = await metadWith();
  const client = clientOf([0, 1, 2]);
  await client.read(listSpaces, {});
  metad.kill(0);
  Object.assign(metad, { leader: undefined, rumours: { 1: 1 } });
  let asked = 0;
  metad.before = ({ name, member }) => {
    if (name !== "listSpaces" || member !== 2) return undefined;
    if (++asked === 2) metad.leader = 2;
    return asked === 3 && -3531;
  };
  await client.read(listSpaces, {});
  expect([asked, client.leader]).toEqual([4, metad.members[2].name]);
});

test("after a lost answer a read is repeated, and a write is not", async () => {
  const { metad, clientOf } = await metadWith();
  const lost = new Set();
  metad.after = ({ name }) => name !== "verifyClientVersion" && !lost.has(name) && lost.add(name) && "hang up";
  const client = clientOf([0]);
  expect(await client.read(listSpaces, {})).toMatchObject({ spaces: [] });
  expect(await problemOf(client.write(addHosts, HOSTS))).toMatchObject({ code: "METAD_ANSWER_LOST" });
  expect(metad.writes.length).toBe(1);
});

test("without a leader, the error says what each member did", async () => {
  const { metad, clientOf } = await metadWith();
  metad.kill(0);
  metad.leader = undefined;
  metad.before = ({ member }) => member === 1 && new Promise(() => undefined);
  const { code, output } = await problemOf(
    clientOf([0, 1, 2], { timeoutMs: 2_000, patienceMs: 0 }).read(listSpaces, {}),
  );
  expect([code, output]).toEqual([
    "METAD_UNREACHABLE",
    expect.stringMatching(/ECONNREFUSED.*\n.*no answer within 2 s\n.*names no leader$/),
  ]);
});

test.each([
  ["addHosts", -2082, "METAD_HOST_CAN_NOT_BE_ADDED", "another service of NebulaGraph has that address"],
  ["addHosts", -7777, "METAD_ERROR", "error -7777"],
  ["addHosts", "no method", "METAD_EXCEPTION", "no such method"],
  ["verifyClientVersion", -3061, "METAD_TOO_OLD", "does not accept clients of version 3"],
  ["verifyClientVersion", "no method", "METAD_TOO_OLD", "does not know metad's handshake"],
])("%s answered with %s is %s", async (method, answer, code, words) => {
  const { metad, clientOf } = await metadWith();
  metad.before = ({ name }) => name === method && answer;
  expect(await problemOf(clientOf([0]).write(addHosts, HOSTS))).toMatchObject({
    code,
    message: expect.stringContaining(words),
  });
});

test("TLS checks the authority and the name, unless it is told not to", async () => {
  const own = selfSigned("metad.example.com");
  const { clientOf } = await metadWith(own);
  const faultWith = async (tls) =>
    (await problemOf(clientOf([0], { tls, patienceMs: 0 }).read(listSpaces, {})))?.output;
  expect(await faultWith({ ca: own.cert, serverName: "metad.example.com" })).toBeUndefined();
  expect(await faultWith({ insecure: true })).toBeUndefined();
  expect(await faultWith({ ca: own.cert })).toContain("does not match");
  expect(await faultWith({ ca: selfSigned("metad.example.com").cert, serverName: "metad.example.com" })).toContain(
    "certificate",
  );
  expect(await faultWith(undefined)).toMatch(/closed|ECONNRESET|not framed/);
});
