import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CLUSTERFILE, run, start, temporaryFolder } from "./slipway-process.js";

test("validate describes the hosts, shows no secret and starts nothing", async () => {
  const home = temporaryFolder();
  const { code, stdout, stderr } = await run(home, "--json", "validate", "--Clusterfile", CLUSTERFILE);
  const { name, hosts } = JSON.parse(stdout);
  expect([code, name, hosts.length]).toEqual([0, "harbour", 3]);
  expect(hosts[1]).toMatchObject({
    address: "192.0.2.10",
    roles: ["db", "node"],
    labels: { "example.com/disk": "ssd" },
    taints: ["dedicated=db:NoSchedule", "old-key-"],
    env: { Rack: "4", Site: "Zürich" },
  });
  expect(hosts[1].ssh).toEqual({ user: "deploy", port: 2222 });
  expect(stdout + stderr).not.toMatch(/ssh-s3cret|hub-s3cret/);
  expect(readdirSync(home)).toEqual([]);
});

test("validate reports every fault at once, with file and line", async () => {
  const home = temporaryFolder();
  const file = join(home, "Clusterfile");
  const head = "apiVersion: sealer.io/v2\nkind: Cluster\nmetadata: {name: a}\nspec:\n  image: a:1\n";
  writeFileSync(file, `${head}  hosts:\n  - ips: [192.0.2.1, 192.0.2.1]\n    roles: [node]\n`);
  const { code, stdout, stderr } = await run(home, "validate", "-f", file, "--json");
  expect(code).toBe(2);
  expect(stdout).toContain("NO_MASTER");
  expect(JSON.parse(stdout).error.problems).toContainEqual(
    expect.objectContaining({ code: "DUPLICATE_ADDRESS", line: 7 }),
  );
  expect(stderr).toContain(`${file}:7`);
});

test("-f - reads standard input", async () => {
  const command = start(temporaryFolder(), "validate", "-f", "-");
  command.child.stdin.end("apiVersion: sealer.io/v2\nkind: Cluster\n");
  expect((await command.ended).stderr).toContain("image");
});

test.each(
  [
    ["no-such-command"],
    ["op"],
    ["apply"],
    ["apply", "-f", "no-such-file"],
    ["scale-up", "--paswd=s3cret"],
    ["scale-up", "-xs3cret"],
    ["scale-up", "--nodes", "192.0.2.1", "--env", "s3cret"],
    ["scale-down"],
    ["run", "image", "--nodes", "192.0.2.1"],
    ["run", "image", "--masters", "192.0.2.1", "--nodes", "192.0.2.1"],
    ["image", "load", "."],
    ["serve", "kube"],
    ["serve", "all", "--slots", "0"],
    ["lab", "up", "--hosts", "many"],
  ].map((args) => [args.join(" "), args] as const),
)("`%s` is bad input, also in JSON", async (_name, args) => {
  const home = temporaryFolder();
  const { code, stdout, stderr } = await run(home, "--json", ...args);
  expect([code, JSON.parse(stdout).error.kind]).toEqual([2, "input"]);
  expect(stdout + stderr).not.toContain("s3cret");
  expect(readdirSync(home)).toEqual([]);
});

test("validate refuses a wrong value, and --strict refuses a warning too", async () => {
  const home = temporaryFolder();
  const file = join(home, "Clusterfile");
  const cluster = "kind: Cluster\nmetadata: {name: a}\nspec: {image: a, hosts: [{ips: [192.0.2.1], roles: [master]}]}";
  const outcome = async (field, ...flags) => {
    writeFileSync(file, `${cluster}\n---\nkind: KubeletConfiguration\n${field}\n`);
    const { code, stderr } = await run(home, "validate", "-f", file, ...flags);
    return [code, stderr.split(": Kubelet")[0]];
  };
  expect(await outcome("maxPods: lots")).toEqual([2, `error: ${file}:6`]);
  expect(await outcome("fromTheFuture: 1")).toEqual([0, `warning: ${file}:6`]);
  expect(await outcome("fromTheFuture: 1", "--strict")).toEqual([2, `error: ${file}:6`]);
  expect(await outcome("maxPods: 9", "--strict")).toEqual([0, ""]);
});

test("import prints only the Clusterfile on standard output, and validate and apply point to it", async () => {
  const home = temporaryFolder();
  const [inventory, clusterfile] = [join(home, "hosts.ini"), join(home, "Clusterfile")];
  writeFileSync(inventory, "[kube_control_plane]\none ansible_host=192.0.2.1 ansible_password=ssh-s3cret novelty=1\n");
  for (const command of ["validate", "apply"]) {
    const { code, stderr } = await run(home, command, "-f", inventory);
    const line = `error: ${inventory}: this is a file of Kubespray; \`slipway import ${inventory}\` prints it as a Clusterfile\n`;
    expect([code, stderr]).toEqual([2, line]);
  }
  const { code, stdout, stderr } = await run(home, "import", inventory, "--kubernetes", "1.33.4");
  expect(code).toBe(0);
  expect(stderr).toContain("not carried over: novelty");
  expect(stderr).toContain(`Export SSH_PASSWORD with the value of ansible_password in ${inventory}:2.`);
  expect(stdout + stderr).not.toContain("s3cret");
  writeFileSync(clusterfile, stdout);
  expect((await run(home, "validate", "--strict", "-f", clusterfile)).stdout).toContain("with 1 master and 0 workers");
  const json = JSON.parse((await run(home, "import", inventory, "--kubernetes", "1.33.4", "--json")).stdout);
  expect(json).toMatchObject({
    clusterfile: stdout,
    notCarriedOver: [{ file: inventory, line: 2, setting: "novelty" }],
  });
});
