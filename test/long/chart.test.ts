import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFailed, test } from "vitest";
import { condaHelm } from "../../deploy/lab/index.js";
import { buildahIn, buildContainerImage } from "../support/container-image.js";
import { inOrder } from "../support/in-order.js";
import { commandsIn } from "../support/packages.js";
import { describeInLab, eventually, RealLab, SLIPWAY } from "../support/real-lab.js";
import { writeFiles } from "../support/write-files.js";

const [HOME, MANAGED] = [1, 2];
const CLAIMS = ["nats-0", "nats-1", "nats-2", "control-0"];
const SLOW = { timeout: 25 * 60_000 };

/** A `local` volume, unlike a hostPath, gets the pod's fsGroup, as a provisioned one would. */
const volumeFor = (claim) => ({
  ...{ apiVersion: "v1", kind: "PersistentVolume", metadata: { name: claim } },
  spec: {
    ...{ capacity: { storage: "100Gi" }, accessModes: ["ReadWriteOnce"], local: { path: `/var/volumes/${claim}` } },
    claimRef: { namespace: "slipway", name: `data-slipway-${claim}` },
    nodeAffinity: {
      required: { nodeSelectorTerms: [{ matchExpressions: [{ key: "kubernetes.io/hostname", operator: "Exists" }] }] },
    },
  },
});

describeInLab("the container image and the Helm chart", () => {
  let [folder, lab, admin] = [];
  beforeAll(() => {
    folder = mkdtempSync(join(tmpdir(), "slipway-chart-"));
  });
  afterAll(async () => {
    await lab?.down();
    rmSync(folder, { recursive: true, force: true });
  });
  inOrder();

  const inChart = (...args) => lab.kubectl("-n", "slipway", ...args);
  const areReady = async () => {
    onTestFailed(async () => {
      console.error(await inChart("describe", "pods"));
      console.error(await inChart("logs", "-l", "app.kubernetes.io/name=slipway", "--prefix", "--tail=30"));
    });
    for (const workload of ["statefulset/slipway-nats", "statefulset/slipway-control", "deploy/slipway-agent-default"])
      await inChart("rollout", "status", workload, "--timeout=9m");
    // The Service gets a ready pod a moment later.
    await eventually(() => lab.json(...admin, "op", "list"));
  };

  test("buildah builds the image, in which Slipway starts its own NATS as no root", SLOW, async () => {
    const buildah = await buildahIn(folder);
    await buildContainerImage(folder, buildah);
    const printed = await buildah(`
      container=$(buildah from --pull-never slipway:0.1.0)
      buildah run "$container" -- sh -c 'id -u && slipway op list --json'`);
    expect(printed).toBe("65532\n[]\n");
  });

  test("the manual's commands run the chart on a cluster, under the restricted Pod Security level", SLOW, async () => {
    lab = new RealLab();
    await lab.up(2);
    await lab.json(
      "apply",
      "-f",
      lab.clusterfile({ hosts: [{ ips: [lab.address(HOME)], roles: ["master", "node"] }] }),
      "--yes",
    );
    await lab.useMaster(HOME);
    await lab.onHost(HOME, `mkdir -p ${CLAIMS.map((claim) => `/var/volumes/${claim}`).join(" ")}`);
    await lab.create(...CLAIMS.map(volumeFor));

    writeFiles(folder, { "tools/slipway": `#!/bin/sh\nexec '${SLIPWAY.join("' '")}' "$@"\n` });
    symlinkSync(lab.tools.kubectl, join(folder, "tools/kubectl"));
    symlinkSync(await condaHelm(() => undefined), join(folder, "tools/helm"));
    const restricted = "kubectl label namespace slipway pod-security.kubernetes.io/enforce=restricted";
    const values = "--set control.serviceType=NodePort,control.console.enabled=true,agents.default.replicas=1";
    const script = commandsIn("how-to/deployment.md", "With Helm")
      .join("")
      .replace("slipway.example.com", lab.address(HOME))
      .replace(/^helm install .*/m, `${restricted}\n$& ${values}`);
    const env = {
      PATH: `${folder}/tools:${process.env.PATH}`,
      KUBECONFIG: join(lab.home, "kubeconfig"),
      KUBECACHEDIR: join(lab.home, "kubectl"),
    };
    const assignments = Object.entries(env).map((pair) => pair.join("="));
    await lab.succeeds(lab.inside("env", "-C", folder, ...assignments, "bash", "-ec", script));

    const { spec } = JSON.parse(await inChart("get", "service", "slipway", "-o", "json"));
    const [api, page] = spec.ports.map(({ nodePort }) => `${lab.address(HOME)}:${nodePort}`);
    admin = ["--config", join(folder, "credentials/admin/slipway.settings.json"), "--server", api];
    await areReady();
    const curl = ["curl", "-fsS", "--noproxy", "*", "--cacert", join(folder, "credentials/admin/ca.crt")];
    expect(await lab.succeeds(lab.inside(...curl, `https://${page}/`))).toContain("<title>");
  });

  test("it installs a second cluster, knows it after all its pods are replaced, and deletes it", SLOW, async () => {
    await areReady();
    await lab.json(...admin, "lab", "image");
    const second = { kind: "Cluster", metadata: { name: "second" }, spec: { image: lab.image } };
    Object.assign(second.spec, {
      ssh: { user: lab.ssh.user, passwd: lab.ssh.passwd },
      hosts: [{ ips: [lab.address(MANAGED)], roles: ["master"] }],
    });
    writeFiles(folder, { "second.yaml": JSON.stringify(second) });
    await lab.json(...admin, "apply", "-f", join(folder, "second.yaml"), "--yes");
    await lab.useMaster(MANAGED);
    await lab.expectReadyNodes(MANAGED);
    await lab.useMaster(HOME);
    // The work was the chart's: the Slipway that installed the first cluster has heard nothing of the second.
    expect((await lab.json("op", "list")).map(({ cluster }) => cluster)).toEqual(["lab"]);
    expect(await inChart("logs", "deploy/slipway-agent-default")).toContain(lab.address(MANAGED));

    await inChart("delete", "pods", "--all");
    await areReady();
    const status = await lab.json(...admin, "status");
    expect(status).toMatchObject({ name: "second", hosts: [{ state: "ready" }], drift: [] });
    await lab.json(...admin, "delete", "--yes");
    await lab.expectAsBefore(MANAGED);
  });
});
