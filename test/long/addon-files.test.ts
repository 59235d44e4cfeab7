import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { addonPrograms, kubernetesPrograms } from "../../deploy/lab/image/sources.js";
import { ADDON_NEEDS } from "../../lib/cluster/addons.js";
import { temporaryFolder } from "../service/cli/slipway-process.js";
import { imageBench, startMirror } from "../service/images/image-bench.js";
import { savedImage } from "../service/images/saved-image.js";
import { addAddons, addSmallParts } from "../service/images/small-upstream.js";
import { ADDON_IMAGES, upstreamFiles } from "../support/addon-files.js";
import { BareApiServer } from "../support/bare-api-server.js";
import { realRegistry, skopeo } from "../support/real-registry.js";
import { writeFiles } from "../support/write-files.js";
import { application, filesOf } from "../unit/services/orchestrator/recipe/stand-in-image.js";

const RESTRICTED_BY_DEFAULT = {
  apiVersion: "apiserver.config.k8s.io/v1",
  kind: "AdmissionConfiguration",
  plugins: [
    {
      name: "PodSecurity",
      configuration: {
        apiVersion: "pod-security.admission.config.k8s.io/v1",
        kind: "PodSecurityConfiguration",
        defaults: { enforce: "restricted" },
        exemptions: { namespaces: ["kube-system"] },
      },
    },
  ],
};
const DUAL_STACK = {
  kind: "ClusterConfiguration",
  networking: { podSubnet: "10.99.0.0/16,fd00:99::/48", serviceSubnet: "10.96.0.0/22,fd00:96::/112" },
};

let api: BareApiServer;
beforeAll(async () => {
  api = new BareApiServer();
  writeFiles(api.folder, { "admission.json": JSON.stringify(RESTRICTED_BY_DEFAULT) });
  await api.start({ "allow-privileged": true, "admission-control-config-file": "admission.json" });
  writeFiles(api.folder, { kubeconfig: api.kubeconfig.replace(/127.0.0.1:\d+/, `127.0.0.1:${api.port}`) });
});
afterAll(() => api.stop());

async function run(program: "kubectl" | "helm", ...args) {
  const quietly = () => undefined;
  const folder = await (program === "helm" ? addonPrograms(quietly) : kubernetesPrograms("1.34.3", quietly));
  const env = { HOME: api.folder, KUBECONFIG: join(api.folder, "kubeconfig") };
  return (await promisify(execFile)(join(folder, program), args, { env })).stdout;
}

/** Makes the image through the mirror. Gives its files as a master has them, and a registry that serves its images. */
async function created(addons: string[], configs = []) {
  const [bench, mirror, registry] = [await imageBench(), await startMirror(), await realRegistry()];
  await addSmallParts(mirror, ["amd64"]);
  await addAddons(mirror, await upstreamFiles());
  const { name } = await bench.image(
    "create",
    "--kubernetes",
    "1.34.3",
    "--addons",
    addons.join(),
    "--mirror",
    mirror.url,
  );
  const image = await savedImage(bench, name);
  const rendered = await filesOf({ ...image, documents: [DUAL_STACK, application({ configs })] });
  const stored = Object.entries(image.bytes).filter(([path]) => path.startsWith("registry/"));
  writeFiles(
    registry.folder,
    Object.fromEntries(stored.map(([path, bytes]) => [path.replace("registry/", ""), bytes])),
  );
  const rootfs = writeFiles(temporaryFolder(), { ...image.bytes, ...rendered });
  return { apps: image.extension.applications, folderOf: (app) => join(rootfs, "application/apps", app), registry };
}

const workloads = async () => [
  ...(await api.list("/apis/apps/v1/daemonsets")),
  ...(await api.list("/apis/apps/v1/deployments")),
];
const settingsIn = async (namespace, name) =>
  (await api.call("GET", `/api/v1/namespaces/${namespace}/configmaps/${name}`)).data;

/** No controller runs here, so each pod is offered to admission as its controller would create it. */
async function expectPodsCanStart(pods, addons: string[], { address }) {
  const named = new Set();
  for (const { namespace, spec } of pods) {
    const pod = { apiVersion: "v1", kind: "Pod", metadata: { name: "trial" }, spec };
    await api.call("POST", `/api/v1/namespaces/${namespace}/pods?dryRun=All`, pod);
    for (const { image } of [...(spec.initContainers ?? []), ...spec.containers]) named.add(image);
  }
  const wanted = addons.flatMap((name) => ADDON_IMAGES[name]).map((name) => name.replace(/^[^/]+/, "sea.hub:5000"));
  expect([...named].sort()).toEqual(wanted.sort());
  for (const image of wanted)
    await skopeo(
      "copy",
      "--src-tls-verify=false",
      `docker://${image.replace("sea.hub:5000", address)}`,
      `dir:${temporaryFolder()}`,
    );
}

const podOf = ({ metadata: { namespace }, spec }) => ({ namespace, spec: spec.template.spec });

test("an API server accepts the manifests of Calico, metrics-server, local-path, MetalLB and Traefik", async () => {
  const addons = ["calico", "metrics-server", "local-path", "metallb", "traefik"];
  const { apps, folderOf, registry } = await created(addons, [
    { name: "metallb", env: { Addresses: "198.51.100.0/28, fd00:5::-fd00:5::ff" } },
    { name: "local-path", env: { Path: "/srv/volumes" } },
    { name: "calico", env: { Mtu: "1400" } },
    { name: "traefik", env: { HttpPort: "0", HttpsPort: "0", ServiceType: "LoadBalancer" } },
  ]);
  expect(apps.map(({ name }) => name)).toEqual(addons);
  for (const { name, files } of apps) {
    for (const file of files) {
      // MetalLB's webhook has no pod here, and would refuse the pool.
      if (file.startsWith("pool.")) await run("kubectl", "delete", "validatingwebhookconfigurations", "--all");
      await run("kubectl", "apply", "--server-side", "-f", join(folderOf(name), file.replace(/\.tmpl$/, "")));
    }
  }

  const localPath = await settingsIn("local-path-storage", "local-path-config");
  expect(JSON.parse(localPath["config.json"]).nodePathMap[0].paths).toEqual(["/srv/volumes"]);
  const volumes = [{ name: "data", hostPath: { path: "/srv/volumes" } }];
  const helper = { namespace: "local-path-storage", spec: { ...parse(localPath["helperPod.yaml"]).spec, volumes } };
  const all = await workloads();
  await expectPodsCanStart([...all.map(podOf), helper], addons, registry);
  await expect(expectPodsCanStart([{ ...helper, namespace: "traefik" }], [], registry)).rejects.toThrow(
    /violates PodSecurity/,
  );

  const calico = await settingsIn("kube-system", "calico-config");
  expect(calico).toMatchObject({ calico_backend: "vxlan", veth_mtu: "1400" });
  expect(JSON.parse(calico.cni_network_config.replace("__CNI_MTU__", "0")).plugins[0].ipam).toEqual({
    type: "calico-ipam",
    assign_ipv4: "true",
    assign_ipv6: "true",
  });
  const containers = all.flatMap((each) => podOf(each).spec.containers);
  const node = containers.find(({ name }) => name === "calico-node");
  expect(Object.fromEntries(node.env.map(({ name, value }) => [name, value]))).toMatchObject({
    CALICO_IPV4POOL_CIDR: "10.99.0.0/16",
    CALICO_IPV6POOL_CIDR: "fd00:99::/48",
    CALICO_IPV4POOL_IPIP: "Never",
  });
  expect(JSON.stringify(node)).not.toContain("bird");
  expect(containers.find(({ name }) => name === "metrics-server").args).toContain("--kubelet-insecure-tls=false");
  const [pool] = await api.list("/apis/metallb.io/v1beta1/ipaddresspools");
  expect(pool.spec.addresses).toEqual(["198.51.100.0/28", "fd00:5::-fd00:5::ff"]);
});

test("and Cilium's chart", async () => {
  const { apps, folderOf, registry } = await created(["cilium"]);
  expect(apps).toMatchObject([{ name: "cilium", type: "helm" }]);
  await run("helm", "install", "cilium", folderOf("cilium"), "--namespace", apps[0].env.Namespace);
  const own = (await workloads()).filter(({ metadata }) => metadata.name.startsWith("cilium"));
  await expectPodsCanStart(own.map(podOf), ["cilium"], registry);
  expect(await settingsIn("kube-system", "cilium-config")).toMatchObject({
    ipam: "kubernetes",
    "enable-ipv4": "true",
    "enable-ipv6": "true",
    "enable-hubble": "false",
  });
  const hostPorts = own.flatMap((each) => podOf(each).spec.containers.flatMap(({ ports = [] }) => ports));
  expect(ADDON_NEEDS.cilium.hostPorts()).toEqual(expect.arrayContaining(hostPorts.map(({ hostPort }) => hostPort)));
});
