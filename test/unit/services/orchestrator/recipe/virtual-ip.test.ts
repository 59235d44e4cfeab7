import { expect, test } from "vitest";
import { apiServerNames } from "../../../../../lib/cluster/certificates.js";
import { parseClusterfile } from "../../../../../lib/clusterfile/parse-clusterfile.js";
import { clusterNetworkCodec } from "../../../../../lib/contracts/codecs.js";
import { firewallRulesFor } from "../../../../../lib/hosts/firewall-rules.js";
import { KEEPALIVED, renderKeepalivedConfig } from "../../../../../lib/hosts/virtual-ip.js";
import { renderFirewalld } from "../../../../../services/host-agent/firewall/render-firewalld.js";
import { renderUfwChains } from "../../../../../services/host-agent/firewall/render-ufw.js";
import { renderClusterfile } from "../../../../../services/orchestrator/cluster/export/render-clusterfile.js";
import { seeded } from "../../../../support/seeded.js";
import { problemsOf, recipeOf, stream } from "./stand-in-image.js";

const ADDRESS = "192.0.2.100";
const WANTED = { cluster: { api: { virtualIp: ADDRESS } }, files: { [KEEPALIVED]: "" } };

function parse(api, ips = ["192.0.2.1"]) {
  const spec = { image: "k:1", hosts: [{ ips, roles: ["master"] }], api };
  return parseClusterfile("Clusterfile", Buffer.from(stream({ kind: "Cluster", metadata: { name: "c" }, spec })));
}

test.each([
  ...["192.0.2.100/24", "192.0.2.100:6443", "192.0.2.010", "api.example", "user:s3cret@192.0.2.100"],
  ...["127.0.0.1", "0.0.0.0", "224.0.0.18", "169.254.0.1", "192.0.2.1", "2001:db8::1"],
])("%s is refused as a virtual IP", (virtualIp) => {
  const { problems } = parse({ virtualIp });
  expect(problems).toMatchObject([{ code: "INVALID_VIRTUAL_IP" }]);
  expect(JSON.stringify(problems)).not.toContain("s3cret");
});

test("the address has one spelling, which an export keeps, and a mistyped key is an error", () => {
  const { spec } = parse({ virtualIp: "2001:DB8:0::100" }, ["2001:db8::1"]);
  expect(spec.api.virtualIp).toBe("2001:db8::100");
  expect(parseClusterfile("Clusterfile", Buffer.from(renderClusterfile(spec, []))).spec.api).toEqual(spec.api);
  expect(parse({}).spec.api).toBeUndefined();
  expect(parse({ vip: ADDRESS }).problems).toMatchObject([{ code: "UNKNOWN_FIELD" }]);
});

test("the address is among the API servers' names", async () => {
  expect(apiServerNames(await recipeOf(WANTED))).toContain(ADDRESS);
});

test("an image that lacks keepalived, for any of its architectures, is refused", async () => {
  const platforms = { amd64: {}, arm64: { [KEEPALIVED]: undefined } };
  expect(await problemsOf({ ...WANTED, platforms })).toMatchObject([{ code: "NO_KEEPALIVED" }]);
});

test.each([
  { controlPlaneEndpoint: `${ADDRESS}:6443` },
  { networking: { serviceSubnet: "192.0.2.64/26" } },
  { apiServer: { extraArgs: { "bind-address": "192.0.2.1" } } },
])("%j cannot go with the address", async (settings) => {
  const documents = [{ kind: "ClusterConfiguration", ...settings }];
  expect(await problemsOf({ ...WANTED, documents })).toMatchObject([{ code: "INVALID_VIRTUAL_IP" }]);
});

test("firewalls open the address and VRRP on masters, and on no worker", async () => {
  const recipe = await recipeOf(WANTED);
  const members = ["192.0.2.1", "192.0.2.2"];
  const network = clusterNetworkCodec.create({ members, masters: [members[0]], virtualIp: ADDRESS });
  const [master, worker] = ["master", "node"].map((role, index) =>
    firewallRulesFor(recipe, network, { address: members[index], roles: [role] }),
  );
  expect(renderUfwChains(master, false)).toContain("-A slipway-masters -p 112 -j ACCEPT");
  expect(renderFirewalld(master).files["services/slipway-masters.xml"]).toContain('<protocol value="112"/>');
  expect(master.ownAddresses).toContain(ADDRESS);
  expect(JSON.stringify([renderFirewalld(worker), renderUfwChains(worker, false)])).not.toMatch(/112|192\.0\.2\.100/);
});

test("any masters agree on the router's id, and each has a priority of its own and a peer", () => {
  const { below } = seeded("masters");
  for (let round = 0; round < 30; round++) {
    const masters = [...new Set(Array.from({ length: 1 + below(12) }, () => `192.0.2.${1 + below(99)}`))];
    const configs = masters.map((own) => renderKeepalivedConfig({ address: `192.0.2.${100 + round}`, masters }, own));
    const valuesOf = (name) => new Set(configs.map((text) => Number(new RegExp(` ${name} (\\d+)`).exec(text)[1])));
    expect([valuesOf("virtual_router_id").size, valuesOf("priority").size]).toEqual([1, masters.length]);
    for (const priority of valuesOf("priority")) expect(priority > 0 && priority < 255).toBe(true);
    for (const text of configs) expect(text.match(/min_ttl/g)).toHaveLength(Math.max(1, masters.length - 1));
  }
});
