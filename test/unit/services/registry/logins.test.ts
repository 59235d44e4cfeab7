import { compareSync } from "bcryptjs";
import { expect, test } from "vitest";
import { INPUT } from "../../../../lib/steps/inputs.js";
import { registryForClients, renderHtpasswd } from "../../../../services/registry/replicas/client.js";

const LOGINS = [
  { username: "", password: "" },
  { username: "ops", password: "first" },
  { username: "ops", password: "second" },
];

const stepOf = (registry, isChanging) => ({
  registry,
  command: { clusterId: "id", inputs: INPUT.changesLogin.write(isChanging) },
});

/** As Distribution judges it: a user's last line counts, and without the file anyone may pull. */
function accepts(htpasswd, { username, password }) {
  const line = htpasswd.split("\n").findLast((each) => each.startsWith(`${username}:`));
  return htpasswd === "" || (line !== undefined && compareSync(password, line.slice(username.length + 1)));
}

test.each(LOGINS.flatMap((from) => LOGINS.map((to) => [from, to])))(
  "from %j to %j, a replica accepts whatever a node has at each stage, and at the end only the new login",
  async (from, to) => {
    const oldNodes = [true, false].map((isChanging) => registryForClients(stepOf(from, isChanging)));
    const newNode = registryForClients(stepOf(to, true));
    const meanwhile = await renderHtpasswd(stepOf(to, true), await renderHtpasswd(stepOf(from, false), ""));
    expect([...oldNodes, newNode].map((login) => accepts(meanwhile, login))).toEqual([true, true, true]);

    const final = await renderHtpasswd(stepOf(to, false), meanwhile);
    expect([newNode, to].map((login) => accepts(final, login))).toEqual([true, true]);
    const staysValid = from === to || !to.username;
    expect(oldNodes.map((login) => accepts(final, login))).toEqual([staysValid, staysValid]);
  },
);
