import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { cached } from "../../lib/cache.js";
import { seeded } from "../support/seeded.js";
import { writeFiles } from "../support/write-files.js";
import { imported } from "../unit/cli/import/importing.js";

const run = promisify(execFile);
const PACKAGES = ["ansible-core=2.19", "python=3.12"];
const GROUPS = ["all", "kube_control_plane", "kube_node", "a_rack", "gpu", "zone"];
const PATTERNS = [
  "w[1:3].example.com",
  "w[08:12:2].example.com:2201",
  "w[a:c].example.com",
  "192.0.2.[7:9]",
  "w2.example.com:2202",
];

/** Returns an inventory whose variables compete: each place that sets the user sets another one. */
function randomInventory({ below, pick }, isIni) {
  let count = 0;
  const variables = () =>
    below(2) ? { ansible_user: `u${++count}`, ...(below(3) ? {} : { ansible_port: 3000 + count }) } : {};
  const groups = Object.fromEntries(GROUPS.map((name) => [name, { hosts: {}, vars: variables(), children: {} }]));
  groups.all.vars = { ansible_user: "anyone" };
  groups.kube_control_plane.hosts["cp.example.com"] = variables();
  for (const pattern of PATTERNS)
    for (const name of [pick(GROUPS.slice(1)), pick(GROUPS.slice(3))]) groups[name].hosts[pattern] = variables();
  for (const [index, child] of GROUPS.entries()) {
    if (index > 2 && below(3)) groups[pick(GROUPS.slice(1, index))].children[child] = null;
    if (index > 0 && !below(4)) groups[child].vars.ansible_group_priority = 2 + below(3);
  }
  const pairs = (map) =>
    Object.entries(map).map(([name, value]) => `${name}=${pick([value, `"${value}"`, `'${value}'`])}`);
  const sections = Object.entries(groups).flatMap(([name, { hosts, vars, children }]) => [
    `[${name}] # hosts`,
    ...Object.entries(hosts).map(([pattern, own]) => `${[pattern, ...pairs(own)].join("\t")} # ansible_user=comment`),
    ...[`[${name}:vars]`, ...pairs(vars), "; a comment", `[${name}:children]`, ...Object.keys(children)],
  ]);
  const beside = [
    ...GROUPS.map((name) => `group_vars/${name}`),
    "host_vars/w2.example.com",
    "host_vars/192.0.2.8",
  ].flatMap((stem) =>
    pick([[], [], [".yml"], [".yaml", ".yml"], ["/b.yml", "/a/z.yaml", ".yml"], ["/a", "/b.txt"]]).map((end) => [
      stem + end,
      stringify(variables()),
    ]),
  );
  return {
    [isIni ? "hosts.ini" : "hosts.yaml"]: isIni ? sections.join("\n") : stringify(groups),
    ...Object.fromEntries(beside),
  };
}

test("inventories give the hosts, roles and logins that Ansible itself finds in them", {
  timeout: 900_000,
}, async () => {
  const tools = await cached("ansible-inventory", PACKAGES, async (target) => {
    const flags = ["--yes", "--override-channels", "--channel", "conda-forge", "--prefix", join(target, "python")];
    await run("micromamba", ["create", ...flags, ...PACKAGES]);
  });
  const root = mkdtempSync(join(tmpdir(), "slipway-inventories-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const random = seeded("ansible");
  for (let round = 0; round < 40; round++) {
    const files = randomInventory(random, round % 2 === 0);
    const inventory = join(writeFiles(join(root, String(round)), files), Object.keys(files)[0]);
    const command = [join(tools, "python/bin/ansible-inventory"), "--list", "--inventory", inventory];
    const env = { ...process.env, ANSIBLE_HOME: root, ANSIBLE_INVENTORY_UNPARSED_FAILED: "true", LC_ALL: "C.UTF-8" };
    const listed = JSON.parse((await run(join(tools, "python/bin/python"), command, { env, cwd: root })).stdout);
    const membersOf = (group) => [
      ...(listed[group]?.hosts ?? []),
      ...(listed[group]?.children ?? []).flatMap(membersOf),
    ];
    const [masters, workers] = [membersOf("kube_control_plane"), membersOf("kube_node")];
    const expected = [...new Set([...masters, ...workers])].map((name) => {
      const { ansible_user: user, ansible_port: port = 22 } = listed._meta.hostvars[name];
      const roles = [masters.includes(name) && "master", workers.includes(name) && "node"].filter(Boolean);
      return `${roles} ${user}@${name}:${port}`;
    });
    const found = imported(files).hosts.map(({ roles, login }) => `${roles} ${login}`);
    expect(found.sort(), JSON.stringify(files, undefined, 1)).toEqual(expected.sort());
  }
});
