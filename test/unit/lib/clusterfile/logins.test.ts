import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { loginFromFlags } from "../../../../cli/arguments/hosts-from-flags.js";
import { withLocalInputs } from "../../../../cli/arguments/local-files.js";
import { sourceOf } from "../../../../lib/clusterfile/local-source.js";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { KnownHosts } from "../../../../lib/clusterfile/ssh/known-hosts.js";
import { recipeCodec } from "../../../../lib/contracts/codecs.js";
import { addedHosts } from "../../../../services/orchestrator/cluster/added-hosts.js";
import { followedLogin } from "../../../../services/orchestrator/cluster/read-target.js";

let home: string;
beforeEach(() => {
  home = mkdtempSync(join(tmpdir(), "slipway-logins-"));
  vi.stubEnv("HOME", home);
  execFileSync("mkdir", [join(home, ".ssh")]);
  write(".ssh/id_ed25519", "usual key");
});
afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(home, { recursive: true });
});

const write = (path, text) => writeFileSync(join(home, path), text, { mode: 0o600 });

/** As the client sends it, and the server reads it. */
async function read(ssh, hosts = [{ ips: ["192.0.2.1"], roles: ["master"] }]) {
  const text = JSON.stringify({ kind: "Cluster", metadata: { name: "c" }, spec: { image: "i", ssh, hosts } });
  const { content, local } = await withLocalInputs("Clusterfile", Buffer.from(text));
  const parsed = parseClusterfile("Clusterfile", content, sourceOf(local));
  return { ...parsed, local, login: parsed.spec.hosts[0]?.ssh, codes: parsed.problems.map(({ code }) => code) };
}

const CONFIG = `Host 192.0.2.*
  User ops
  Port 2222
  IdentityFile ~/ops.key
  ProxyJump inner
Host inner
  HostName 198.51.100.2
  ProxyCommand ssh -W %h:%p me@outer.example
`;

test("secrets come from the environment and from files, and nothing else is sent", async () => {
  vi.stubEnv("SSH_PASSWORD", " a$b ");
  write("sudo", "\ufeff0123 \r\n");
  const { login, local } = await read({ passwdEnv: "SSH_PASSWORD", sudoPasswdFile: "~/sudo" });
  expect(login).toMatchObject({ user: "root", port: 22, password: " a$b ", sudoPassword: "0123 ", otherKeys: [] });
  expect([Object.keys(local.env), Object.keys(local.files)]).toEqual([["SSH_PASSWORD"], ["~/sudo"]]);
});

test("a password file in UTF-16, as PowerShell writes it, gives the password", async () => {
  write("password", Buffer.from("\ufeffp\u00e4ss\r\n", "utf16le"));
  expect((await read({ passwdFile: "~/password" })).login.password).toBe("p\u00e4ss");
});

test.each([
  [{ passwdEnv: "SLIPWAY_UNSET" }, "SECRET_UNREADABLE"],
  [{ passwdFile: "/no/such/file" }, "SECRET_UNREADABLE"],
  [{ passwdEnv: "$s3cret" }, "INVALID_ENV"],
  [{ passwd: "s3cret", passwdEnv: "HOME" }, "DUPLICATE_KEY"],
  [{ bastion: "me:s3cret@jump" }, "INVALID_BASTION"],
  [{ hostKeyPolicy: "none" }, "INVALID_HOST_KEY_POLICY"],
  [{ knownHosts: "/no/such/file" }, "FILE_UNREADABLE"],
])("%j is refused", async (ssh, code) => {
  const { codes, problems } = await read(ssh);
  expect([codes, JSON.stringify(problems).includes("s3cret")]).toEqual([[code], false]);
});

test("the SSH configuration gives what the file leaves out", async () => {
  write(".ssh/config", CONFIG);
  write("ops.key", "ops key");
  expect((await read({})).login).toMatchObject({
    ...{ user: "ops", port: 2222, otherKeys: ["ops key"] },
    bastions: [
      { address: "outer.example", user: "me", port: 22, otherKeys: ["usual key"] },
      { address: "198.51.100.2", user: "ops" },
    ],
  });
  expect((await read({ passwd: "x", port: 22, bastion: "none" })).login).toMatchObject({
    user: "root",
    port: 22,
    otherKeys: [],
    bastions: [],
  });
  expect((await read({ config: "none" })).login).toMatchObject({ user: "root", port: 22, bastions: [] });
});

test("a ProxyCommand that is more than a jump is refused, not bypassed", async () => {
  write(".ssh/config", "ProxyCommand nc -x proxy:1080 %h %p\n");
  expect((await read({})).codes).toEqual(["UNSUPPORTED_SSH_CONFIG"]);
});

test("a bastion is offered the hosts' key, but never their password", async () => {
  write("key", "hosts' key");
  const { login } = await read({ passwd: "s3cret", pk: "~/key", bastion: "[fd00::9]:2200" });
  expect(login.bastions).toMatchObject([
    { address: "fd00::9", port: 2200, password: "", privateKey: "hosts' key", otherKeys: [] },
  ]);
});

test("hosts behind one outer address are told apart by their private ones", async () => {
  const hosts = [
    { ips: ["203.0.113.1:2201", "203.0.113.1:2202"], privateIps: ["10.0.0.1-10.0.0.2"], roles: ["master"] },
  ];
  expect((await read({}, hosts)).spec.hosts).toMatchObject([
    { address: "10.0.0.1", ssh: { address: "203.0.113.1", port: 2201 } },
    { address: "10.0.0.2", ssh: { address: "203.0.113.1", port: 2202 } },
  ]);
  expect((await read({}, [{ ...hosts[0], privateIps: ["10.0.0.1"] }])).codes).toEqual(["INVALID_ADDRESS"]);
});

test("a scale-up reaches its hosts as the file does, without sending a key", async () => {
  write(".ssh/config", CONFIG);
  write("ops.key", "ops key");
  const { spec, login } = await read({});
  const request = { masters: [], nodes: ["192.0.2.7"], env: {}, ...loginFromFlags({}, ["192.0.2.7"]) };
  expect(request.local.files).toEqual({});
  for (const local of [request.local, undefined]) {
    expect(addedHosts(spec, recipeCodec.create({}), { ...request, local }).listed[0].ssh).toEqual({
      ...login,
      address: "192.0.2.7",
    });
  }
});

test("known_hosts is matched as ssh matches it", () => {
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(home, "host")]);
  const key = readFileSync(join(home, "host.pub"), "utf8").trim();
  write("hashed", `[192.0.2.1]:2222 ${key}\n`);
  execFileSync("ssh-keygen", ["-H", "-f", join(home, "hashed")], { stdio: "ignore" });
  const text = `${readFileSync(join(home, "hashed"))}# 192.0.2.1 a b\r\n192.0.2.?,!192.0.2.3 t K\r\n@revoked * t R\n@cert-authority * t C`;
  const keysOf = (...host) => new KnownHosts(text).keysOf(...host).map((known) => known.key);
  expect([keysOf("192.0.2.1", 2222), keysOf("192.0.2.1", 22), keysOf("192.0.2.3", 22)]).toEqual([
    [key.split(" ")[1], "R"],
    ["K", "R"],
    ["R"],
  ]);
});

test("a scale-up follows the SSH configuration that it is given", async () => {
  write("site2", "Port 2200\n");
  const { spec } = await read({ passwd: "x" });
  const request = {
    masters: [],
    nodes: ["192.0.2.7"],
    env: {},
    ...loginFromFlags({ sshConfig: "~/site2" }, ["192.0.2.7"]),
  };
  expect(addedHosts(spec, recipeCodec.create({}), request).listed[0].ssh).toMatchObject({ port: 2200, password: "x" });
});

test("a host that leaves the file keeps its own way in, and follows a new password", async () => {
  write(".ssh/config", "Host 192.0.2.1\n Port 2222\n ProxyJump gate\n");
  const group = (...ips) => [{ ips, roles: ["master"] }];
  const earlier = await read({ passwd: "old" }, group("192.0.2.1", "192.0.2.2"));
  const current = await read({ passwd: "new" }, group("192.0.2.2"));
  expect(followedLogin(earlier.login, earlier.spec, current.spec)).toEqual({ ...earlier.login, password: "new" });
});
