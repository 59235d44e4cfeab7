import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { CATALOGUE } from "../../../../../deploy/base-image/addons/catalogue.js";
import { addonApp } from "../../../../../deploy/base-image/addons/index.js";
import { ADDON_NAMES, ADDON_NEEDS, parseAddressSpans } from "../../../../../lib/cluster/addons.js";
import { numberToAddress } from "../../../../../lib/clusterfile/addresses.js";
import { moved } from "../../../../../lib/images/tar.js";
import { packagePath } from "../../../../../lib/package-path.js";
import { standInFiles, UPSTREAM_PATHS } from "../../../../support/addon-files.js";
import { application, config, filesOf, launching, problemsOf, recipeOf } from "./stand-in-image.js";

const upstream = await standInFiles();
const downloads = {
  text: async (address) => upstream[Object.keys(UPSTREAM_PATHS).find((name) => address.endsWith(UPSTREAM_PATHS[name]))],
};

/** A cluster whose image has one add-on. */
async function withAddon(name, env = {}, { cluster = {}, documents = [] } = {}) {
  const { app } = await addonApp({ name, version: CATALOGUE[name].version }, downloads, undefined);
  const files = Object.entries(moved(app.files, `application/apps/${name}`)).map(([path, { text }]) => [path, text]);
  return {
    cluster,
    documents: [application({ configs: [{ name, env }] }), ...documents],
    files: Object.fromEntries(files),
    extension: launching({ name, type: app.type, files: app.launched, env: app.env }),
  };
}

const objectsOf = async (input) =>
  Object.entries({ ...input.files, ...(await filesOf(input)) })
    .filter(([path]) => path.endsWith(".yaml"))
    .flatMap(([, text]) => parseAllDocuments(text, { version: "1.1" }).map((document) => document.toJS()));
const containerOf = (objects) => objects.find(({ kind }) => kind === "DaemonSet").spec.template.spec.containers[0];

test.for([
  ["the default range", {}, ["autodetect", "100.64.0.0/10", "none", "none"]],
  [
    "IPv6 hosts",
    { cluster: { hosts: [{ ips: ["2001:db8::1"], roles: ["master"] }] } },
    ["none", "none", "autodetect", "fd00:100:64::/48"],
  ],
  [
    "a range that a Config gives",
    { documents: [config("etc/kubeadm.yml", "kind: ClusterConfiguration\nnetworking: {podSubnet: 10.7.0.0/16}")] },
    ["autodetect", "10.7.0.0/16", "none", "none"],
  ],
])("Calico follows %s", async ([, more, wanted]) => {
  const objects = await objectsOf(await withAddon("calico", {}, more));
  const env = Object.fromEntries(containerOf(objects).env.map(({ name, value }) => [name, value]));
  expect([env.IP, env.CALICO_IPV4POOL_CIDR, env.IP6, env.CALICO_IPV6POOL_CIDR]).toEqual(wanted);
  expect(objects.find(({ kind }) => kind === "ConfigMap").data).toMatchObject({ veth_mtu: "0", note: "{{ stays }}" });
});

test("Traefik takes ports 80 and 443 of the workers and no other, whatever the cluster's env says", async () => {
  const objects = await objectsOf(await withAddon("traefik", {}, { cluster: { env: ["ServiceType=NodePort"] } }));
  const { ports, args } = containerOf(objects);
  expect(ports.flatMap(({ hostPort }) => hostPort ?? [])).toEqual([80, 443]);
  expect(objects.find(({ kind }) => kind === "Service").spec.type).toBe("ClusterIP");
  expect(args.join(" ")).not.toMatch(/--api|insecure/i);
  expect(JSON.stringify(objects)).not.toContain("tolerations");
});

test("MetalLB has no addresses until it is given some", async () => {
  const kindsWith = async (env) => (await objectsOf(await withAddon("metallb", env))).map(({ kind }) => kind);
  expect(await kindsWith({})).not.toContain("IPAddressPool");
  expect(await kindsWith({ Addresses: "198.51.100.0/28" })).toContain("IPAddressPool");
});

test.for(["metallb", "metrics-server"])("%s can start in a cluster that has no worker", async (name) => {
  const { spec } = (await objectsOf(await withAddon(name))).find(({ kind }) => kind === "Deployment");
  expect(spec.template.spec.tolerations).toContainEqual({
    key: "node-role.kubernetes.io/control-plane",
    effect: "NoSchedule",
  });
});

test.for([
  ["traefik", { HttpPor: "81" }, "write HttpPort"],
  ["traefik", { HttpPort: "65536" }, "0 to 65535"],
  ["traefik", { HttpPort: "80 }\n- { hostPort: 22" }, "0 to 65535"],
  ["traefik", { OnMasters: "yes" }, "false or true"],
  ["local-path", { Path: "/srv/../etc" }, "absolute path"],
  ["local-path", { Path: "/" }, "absolute path"],
  ["metallb", { Addresses: "192.0.2.9-192.0.2.1" }, "ranges such as"],
  ["metallb", { Addresses: "192.0.2.1-fd00::1" }, "ranges such as"],
  ["metallb", { Addresses: "192.0.2.0/33" }, "ranges such as"],
])("%s refuses %j", async ([name, env, advice]) => {
  expect(await problemsOf(await withAddon(name, env))).toMatchObject([
    { code: "INVALID_ADDON_SETTING", next: expect.stringContaining(advice) },
  ]);
});

test("an app of the user's is no add-on, even under an add-on's name", async () => {
  const extension = launching({ name: "traefik", cmds: ["true"] });
  const documents = [application({ configs: [{ name: "traefik", env: { Anything: "1" } }] })];
  expect((await recipeOf({ extension, documents })).addons).toEqual([]);
});

test("a span holds just the addresses between its ends, and other text is no span", () => {
  const number = fc.bigInt(0n, 300n).map((offset) => 0x0a_00_00_00n + offset);
  const between = fc.property(number, number, number, fc.boolean(), (first, last, other, ipv6) => {
    const [from, to, address] = [first, last, other].map((each) => numberToAddress(each << (ipv6 ? 96n : 0n), ipv6));
    const found = parseAddressSpans(`${from}-${to}`)?.[0].contains(address);
    expect(found).toBe(first <= last ? first <= other && other <= last : undefined);
  });
  fc.assert(between, { seed: 1 });
  const pieces = fc.array(fc.constantFrom("10.0.0.1", "fd00::", "/", "-", ",", "24", ":", ".", " ", "%a", '"'));
  const plain = fc.property(pieces, (parts) => {
    for (const { text } of parseAddressSpans(parts.join("")) ?? []) expect(text).toMatch(/^[\da-f.:]+[/-][\da-f.:]+$/);
  });
  fc.assert(plain, { seed: 1, numRuns: 2000 });
});

test("the manual gives every add-on's version, settings and ports", () => {
  const manual = readFileSync(packagePath("docs/reference/addons.md"), "utf8");
  for (const name of ADDON_NAMES) {
    const { settings, hostPorts } = ADDON_NEEDS[name];
    expect(manual).toContain(`| \`${name}\` | ${CATALOGUE[name].version} |`);
    expect(manual).toContain(hostPorts?.({}, false).join(", ") ?? "");
    for (const [key, { byDefault }] of Object.entries(settings))
      expect(manual).toMatch(new RegExp(`\`${key}\`.* \\| .*${byDefault || "None"}`));
  }
});
