import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { parseKubefile } from "../../../../cli/builder/kubefile/parse-kubefile.js";
import { parseClusterfile } from "../../../../lib/clusterfile/parse-clusterfile.js";
import { seeded } from "../../../support/seeded.js";
import { imported, refusal } from "./importing.js";

const ROUNDS = 25;
const PASSWORDS = ["s3cret", "s3cret: #1", "{s3cret", "it's s3cret", "s3cret\\", "$s3cret", "*s3cret", "s3cret=a b"];

function randomHosts({ below, pick }, { hasPrivate }) {
  return Array.from({ length: 1 + below(6) }, (_, index) => {
    const roles = index === 0 ? pick(["master", "master,node"]) : pick(["master", "master,node", "node", "node"]);
    const address = `192.0.2.${index + 1}`;
    const outer = hasPrivate && below(2) ? pick([`198.51.100.${index + 1}`, "gate.example.com"]) : address;
    const [user, port] = [pick(["root", "ops", "no", "1000"]), outer === address ? pick([22, 2222]) : 2200 + index];
    const [isMaster, isWorker] = [roles.includes("master"), roles.includes("node")];
    return { name: `h${index}`, address, outer, roles, user, port, password: pick(PASSWORDS), isMaster, isWorker };
  });
}

const names = (hosts, role) => hosts.filter((host) => host[role]).map(({ name }) => name);
const byName = (hosts, describeHost) => Object.fromEntries(hosts.map((host) => [host.name, describeHost(host)]));
const yaml = (document) => stringify(document, { version: "1.1" });
const ansibleVariables = ({ outer, address, user, port, password }) => ({
  ...{ ansible_host: outer, ip: address, ansible_user: user, ansible_port: port, ansible_password: password },
});

/** Each writes a cluster as its tool's manual describes the format. */
const FORMATS = {
  sealos: (hosts) =>
    yaml({
      ...{ apiVersion: "apps.sealos.io/v1beta1", kind: "Cluster" },
      spec: {
        hosts: hosts.map(({ address, port, roles, user, password: passwd }) => ({
          ips: [`${address}:${port}`],
          roles: roles.split(","),
          ssh: { user, passwd },
        })),
      },
    }),
  "KubeKey 3": (hosts) =>
    yaml({
      ...{ apiVersion: "kubekey.kubesphere.io/v1alpha2", kind: "Cluster" },
      spec: {
        hosts: hosts.map(({ name, outer, address, user, port, password }) => ({
          name,
          address: outer,
          internalAddress: address,
          user,
          port,
          password,
        })),
        roleGroups: { "control-plane": names(hosts, "isMaster"), worker: names(hosts, "isWorker") },
      },
    }),
  "KubeKey 4": (hosts) =>
    yaml({
      ...{ apiVersion: "kubekey.kubesphere.io/v1", kind: "Inventory" },
      spec: {
        hosts: byName(hosts, ({ outer: host, address, user, port, password }) => ({
          connector: { host, user, port, password },
          internal_ipv4: address,
        })),
        groups: {
          kube_control_plane: { hosts: names(hosts, "isMaster") },
          kube_worker: { hosts: names(hosts, "isWorker") },
        },
      },
    }),
  k0sctl: (hosts) =>
    yaml({
      ...{ apiVersion: "k0sctl.k0sproject.io/v1beta1", kind: "Cluster" },
      spec: {
        hosts: hosts.map(({ roles, outer, address, user, port }) => ({
          role: roles.replace("master", "controller").replace(",", "+").replace("node", "worker"),
          ...{ privateAddress: address, ssh: { address: outer, user, port } },
        })),
      },
    }),
  "Kubespray's INI": (hosts) => {
    const pair = ([name, value]) => `${name}=${JSON.stringify(String(value))}`;
    const lines = hosts.map((host) => [host.name, ...Object.entries(ansibleVariables(host)).map(pair)].join(" "));
    return [
      ...lines,
      "[kube_control_plane]",
      ...names(hosts, "isMaster"),
      "[kube_node]",
      ...names(hosts, "isWorker"),
      "",
    ].join("\n");
  },
  "Kubespray's YAML": (hosts) => {
    const group = (role) => ({ hosts: Object.fromEntries(names(hosts, role).map((name) => [name, null])) });
    const children = { kube_control_plane: group("isMaster"), kube_node: group("isWorker") };
    return yaml({ all: { hosts: byName(hosts, ansibleVariables), children } });
  },
};

const SAVED_AS = {
  "as it is": (text) => text,
  "with CRLF and a byte-order mark": (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`,
  "with CR": (text) => text.replaceAll("\n", "\r"),
  "in UTF-16": (text) => Buffer.from(`\uFEFF${text}`, "utf16le"),
  "with spaces at the ends of lines, and no last newline": (text) => text.trimEnd().replaceAll("\n", "  \n"),
  "indented, below a comment": (text) => `# A cluster.\n\n${text.replace(/^/gm, "  ")}`,
};

describe.each(Object.entries(FORMATS))("%s", (format, write) => {
  const hasPrivate = format !== "sealos";

  test("any cluster keeps its hosts, roles and logins, however the file was saved, and shows no password", () => {
    const random = seeded(`import ${format}`);
    for (let round = 0; round < ROUNDS; round++) {
      const hosts = randomHosts(random, { hasPrivate });
      const [way, save] = Object.entries(SAVED_AS)[round % Object.keys(SAVED_AS).length];
      const result = imported({ file: save(write(hosts)) });
      expect(result.hosts.map(({ address, roles, login }) => `${address} ${roles} ${login}`).sort(), way).toEqual(
        hosts.map(({ address, roles, user, outer, port }) => `${address} ${roles} ${user}@${outer}:${port}`),
      );
      const passwords = new Set(format === "k0sctl" ? [] : hosts.map(({ password }) => password));
      expect([result.variables.length, result.leftOut]).toEqual([passwords.size, []]);
      expect(JSON.stringify(result)).not.toContain("s3cret");
    }
  });

  test("a damaged file is imported to a valid Clusterfile or refused as bad input", () => {
    const random = seeded(`damage ${format}`);
    const outcomes = Array.from({ length: 3 * ROUNDS }, () => {
      const text = write(randomHosts(random, { hasPrivate }));
      const at = random.below(text.length);
      const insert = random.pick(["", "\n", " ", "\t", ":", "[", "- ", "{{ a }}", "'", "#", "\0", "__proto__"]);
      return refusal({ file: text.slice(0, at) + insert + text.slice(at + random.below(4)) }) === "imported";
    });
    expect(new Set(outcomes).size).toBe(2);
  });

  test("a setting that no reader knows is listed", () => {
    const text = write(randomHosts(seeded(format), { hasPrivate }));
    const withMore = format.includes("INI")
      ? `${text}[all:vars]\nnovelty=1\n`
      : `${text}  ${format.includes("YAML") ? "vars: {novelty: 1}" : "novelty: 1"}\n`;
    expect(imported({ file: withMore }).leftOut).toEqual([expect.stringMatching(/\.?novelty$/)]);
  });

  test("given as a Clusterfile, it gets one line that names the tool and the command", () => {
    const text = write(randomHosts(seeded(format), { hasPrivate }));
    const { problems, warnings } = parseClusterfile("their.yaml", Buffer.from(text));
    expect([...problems, ...warnings].map(({ message }) => message)).toEqual([
      `this is a file of ${/^\w+/.exec(format)[0]}; \`slipway import their.yaml\` prints it as a Clusterfile`,
    ]);
  });
});

test("a Clusterfile of Slipway stays one, whatever its apiVersion and its Configs say", () => {
  const text = `apiVersion: apps.sealos.io/v1beta1
kind: Cluster
metadata: {name: a}
spec: {image: a, hosts: [{ips: [192.0.2.1], roles: [master]}]}
---
kind: Config
spec:
  path: etc/inventory.ini
  data: |
    [kube_node]
`;
  expect(parseClusterfile("Clusterfile", Buffer.from(text)).problems).toEqual([]);
});

test.each([
  "FROM scratch\nLABEL sealos.io.type=rootfs\nCOPY . .\n",
  "FROM docker.io/labring/kubernetes:v1.25.0\nCOPY app.yaml manifests/\nCMD kubectl apply -f manifests/app.yaml\n",
  'FROM scratch\nCOPY charts charts\nCOPY registry ./registry\nCMD ["helm install web charts/web"]\n',
])("a Kubefile of sealos gets one line that says so, unless a dialect is given: %j", (text) => {
  expect(() => parseKubefile("Kubefile", Buffer.from(text))).toThrow(
    /^Kubefile:\d: this is a Kubefile of sealos;[^\n]*$/,
  );
  expect(parseKubefile("Kubefile", Buffer.from(text), "0.9").kubefile.instructions).not.toEqual([]);
});
