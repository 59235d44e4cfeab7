import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { addonPrograms } from "../../deploy/lab/image/sources.js";
import { ADDON_NEEDS } from "../../lib/cluster/addons.js";
import { parseManifests } from "../../lib/clusterfile/manifests.js";
import { appTaskCodec } from "../../lib/contracts/codecs.js";
import { connectByKubeconfig } from "../../services/kube/access/kubernetes-api.js";
import { launchApps } from "../../services/kube/apps/launch.js";
import { ObjectApi } from "../../services/kube/apps/object-api.js";
import { temporaryFolder } from "../service/cli/slipway-process.js";
import { imageBench, startMirror } from "../service/images/image-bench.js";
import { savedImage } from "../service/images/saved-image.js";
import { addAddons, addSmallParts } from "../service/images/small-upstream.js";
import { ADDON_IMAGES, upstreamFiles } from "../support/addon-files.js";
import { BareApiServer } from "../support/bare-api-server.js";
import { realRegistry, skopeo } from "../support/real-registry.js";
import { writeFiles } from "../support/write-files.js";
import { recipeOf, writtenOn } from "../unit/services/orchestrator/recipe/stand-in-image.js";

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

const WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

let api: BareApiServer;
beforeAll(async () => {
  api = new BareApiServer();
  writeFiles(api.folder, { "admission.json": JSON.stringify(RESTRICTED_BY_DEFAULT) });
  // The API server then looks for a webhook's pod, and does not dial the address of its Service.
  const routing = { "enable-aggregator-routing": true };
  await api.start({ ...routing, "allow-privileged": true, "admission-control-config-file": "admission.json" });
  writeFiles(api.folder, { kubeconfig: api.kubeconfig.replace(/127.0.0.1:\d+/, `127.0.0.1:${api.port}`) });
});
afterAll(() => api.stop());

/** Launches the recipe's apps as an install does, which does not wait for their pods. */
async function launch(recipe, rootfs: string) {
  const kubeconfig = join(api.folder, "kubeconfig");
  const helm = join(await addonPrograms(() => undefined), "helm");
  const connection = await connectByKubeconfig(readFileSync(kubeconfig, "utf8"));
  const site = {
    ...{ signal: new AbortController().signal, note() {}, async confirm() {}, async awaitEarlierScripts() {} },
    // MetalLB's webhook has no pod here, so it is taken away once the launcher has had to wait for it.
    report: ({ status }) => /IPAddressPool.*webhook/.test(status) && api.call("DELETE", WEBHOOKS),
    remainingMs: () => 300_000,
    withApi: (work) => work(new ObjectApi(connection)),
    readFiles: async (paths) => paths.map((path) => ({ path, text: readFileSync(join(rootfs, path), "utf8") })),
    parse: async (files) => parseManifests(files),
    helm: ({ args, values }) => {
      const running = promisify(execFile)(helm, args, {
        cwd: rootfs,
        env: { HOME: api.folder, KUBECONFIG: kubeconfig },
      });
      running.child.stdin.end(values || "{}");
      return running;
    },
  };
  const keys = recipe.apps.map(({ key }) => key);
  await launchApps(site, recipe, { ...appTaskCodec.create({}), keys, takesOver: false, isInstall: true });
}

/** Makes the image through the mirror, and launches it. Gives its apps, and a registry that serves its images. */
async function launched(addons: string[], apps = []) {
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
  const recipe = await recipeOf({ ...image, cluster: { apps }, documents: [DUAL_STACK] });
  const rendered = Object.fromEntries(writtenOn(recipe).map(({ path, content }) => [path, content]));
  const stored = Object.entries(image.bytes).filter(([path]) => path.startsWith("registry/"));
  writeFiles(
    registry.folder,
    Object.fromEntries(stored.map(([path, bytes]) => [path.replace("registry/", ""), bytes])),
  );
  await launch(recipe, writeFiles(temporaryFolder(), { ...image.bytes, ...rendered }));
  return { apps: recipe.apps, registry };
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
  const { apps, registry } = await launched(addons, [
    { name: "metallb", env: { Addresses: "198.51.100.0/28, fd00:5::-fd00:5::ff" } },
    { name: "local-path", env: { Path: "/srv/volumes" } },
    { name: "calico", env: { Mtu: "1400" } },
    { name: "traefik", env: { HttpPort: "0", HttpsPort: "0", ServiceType: "LoadBalancer" } },
  ]);
  expect(apps.map(({ name }) => name)).toEqual(addons);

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
  const { apps, registry } = await launched(["cilium"], [{ name: "cilium", values: { ipv4: { enabled: false } } }]);
  expect(apps).toMatchObject([{ name: "cilium", kind: "chart", namespace: "kube-system" }]);
  const own = (await workloads()).filter(({ metadata }) => metadata.name.startsWith("cilium"));
  await expectPodsCanStart(own.map(podOf), ["cilium"], registry);
  expect(await settingsIn("kube-system", "cilium-config")).toMatchObject({
    ipam: "kubernetes",
    "enable-ipv4": "false",
    "enable-ipv6": "true",
    "enable-hubble": "false",
  });
  const hostPorts = own.flatMap((each) => podOf(each).spec.containers.flatMap(({ ports = [] }) => ports));
  expect(ADDON_NEEDS.cilium.hostPorts()).toEqual(expect.arrayContaining(hostPorts.map(({ hostPort }) => hostPort)));
});
