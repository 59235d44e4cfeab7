import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { eventually, start, temporaryFolder } from "../service/cli/slipway-process.js";
import { BareApiServer } from "../support/bare-api-server.js";
import { FLAVOURS, MachineController, PODS } from "../support/machine-controller.js";
import { describeInLab } from "../support/real-lab.js";
import { budget, pod } from "../support/workloads.js";
import { writeFiles } from "../support/write-files.js";

const ZONES = ["a", "b", "c"];
const QUICK = ["--drain-timeout", "2s", "--drain-expected-time", "3s"];

// The API servers are real. Cluster API's Nodes are in a second one, as they are in a workload cluster.
describeInLab("surge by a machine API, with a stand-in for its controller", () => {
  let [management, other]: BareApiServer[] = [];
  beforeAll(async () => {
    [management, other] = [new BareApiServer(), new BareApiServer()];
    await Promise.all([management.start(), other.start()]);
  });
  afterAll(() => Promise.all([management.stop(), other.stop()]));

  test("Cluster API 1.10, which serves only v1beta1, is found", async () => {
    const older = await new BareApiServer().start();
    const flavour = { ...FLAVOURS["cluster-api"], apiVersion: "cluster.x-k8s.io/v1beta1" };
    const controller = await new MachineController(flavour, older, older).start();
    const secret = { metadata: { name: "east-kubeconfig" }, stringData: { value: older.kubeconfig } };
    await older.call("POST", "/api/v1/namespaces/fleet/secrets", secret);
    await controller.addSource("a");
    const home = writeFiles(temporaryFolder(), { kubeconfig: older.kubeconfig });
    const { code, stderr } = await start(home, "surge", "up", "--kubeconfig", join(home, "kubeconfig"), "--yes").ended;
    const extras = await controller.extras();
    await controller.stop();
    await older.stop();
    expect([code, extras.length], stderr).toEqual([0, 1]);
  });

  describe.each(Object.keys(FLAVOURS))("%s", (provider) => {
    const flavour = FLAVOURS[provider];
    let [controller, workload, home] = [];
    beforeAll(async () => {
      workload = provider === "openshift" ? management : other;
      controller = await new MachineController(flavour, management, workload).start();
      await controller.addNode("ordinary");
      const secret = { metadata: { name: "east-kubeconfig" }, stringData: { value: other.kubeconfig } };
      await management.call("POST", `/api/v1/namespaces/${flavour.namespace}/secrets`, secret);
    });
    afterAll(() => controller.stop());
    afterEach(async () => {
      for (const api of [management, other]) api.intercept = () => undefined;
      home = undefined;
      await controller.clear();
    });

    const begin = (verb, ...flags) => {
      home ??= writeFiles(temporaryFolder(), { kubeconfig: management.kubeconfig });
      const terms = [
        "--kubeconfig",
        join(home, "kubeconfig"),
        "--provider",
        provider,
        "--json",
        ...(verb === "check" ? [] : ["--yes"]),
      ];
      return start(home, "surge", verb, ...terms, ...flags);
    };
    const surge = async (expected, ...args) => {
      const { code, stdout, stderr } = await begin(...args).ended;
      expect(code, stderr).toBe(expected);
      return JSON.parse(stdout);
    };
    const addZones = () => Promise.all(ZONES.map((zone) => controller.addSource(zone)));
    const extraNames = async () => (await controller.extras()).map(({ metadata }) => metadata.name);
    const machineNames = async () => (await management.list(controller.machines)).map(({ metadata }) => metadata.name);
    const podNames = async () => (await workload.list(PODS)).map(({ metadata }) => metadata.name);
    const addPod = (...args) => workload.call("POST", PODS, pod(...args));

    test("three sets each get a copy with one machine, which all go again; the sources are never written", async () => {
      const sources = await addZones();
      expect(await surge(0, "check")).toMatchObject({ provider, available: true, sources: ZONES, extras: [] });
      await surge(0, "up");
      for (const [index, { metadata, spec }] of (await controller.extras()).entries()) {
        const name = `${ZONES[index]}-upgrade`;
        const labels = { [flavour.nameLabel]: name };
        expect({ metadata, spec }).toMatchObject({
          metadata: { name },
          spec: {
            replicas: 1,
            selector: { matchLabels: labels },
            template: { metadata: { labels }, spec: flavour.machine },
          },
        });
        expect(JSON.stringify([metadata.labels, metadata.annotations, spec])).not.toMatch(/topology|autoscaler/);
      }
      await surge(0, "up");
      expect((await surge(0, "check")).extras).toMatchObject(ZONES.map((source) => ({ source, ready: true })));
      await surge(0, "down");
      expect([await machineNames(), (await workload.list("/api/v1/nodes")).length]).toEqual([[], 1]);
      expect((await management.list(controller.groups)).map(({ metadata }) => metadata)).toEqual(
        sources.map(({ metadata }) => metadata),
      );
    });

    test("after a crash between creations the rest are made, and a 409 or a 404 is no failure", async () => {
      await addZones();
      const running = begin("up");
      management.intercept = (method, _path, body) =>
        method === "POST" && body.includes("b-upgrade") && running.child.kill("SIGKILL") && 503;
      await running.ended;
      expect(await extraNames()).toEqual(["a-upgrade"]);
      const doneByAnother = { POST: 409, DELETE: 404 };
      management.intercept = (method, path, body) =>
        doneByAnother[method] && management.call(method, path, JSON.parse(body)).then(() => doneByAnother[method]);
      await surge(0, "up");
      expect([await extraNames(), (await machineNames()).length]).toEqual([ZONES.map((zone) => `${zone}-upgrade`), 3]);
      await surge(0, "down");
      expect(await machineNames()).toEqual([]);
    });

    test("every way of not being ready reaches the time-out, which names it; all are then released", async () => {
      const fates = ["new", "no-node", "none", "not-ready", "two"];
      for (const fate of [...fates, "sound"]) await controller.addSource(fate);
      controller.fates = Object.fromEntries(fates.map((fate) => [`${fate}-upgrade`, fate]));
      const [problem] = (await surge(1, "up", "--surge-timeout", "8s")).problems;
      expect(problem.code).toBe("SURGE_TIMED_OUT");
      expect(problem.output.replace(/-upgrade-\w{5}/g, "-M").split("\n")).toEqual([
        "new-upgrade: its Machine new-M (new) has no Node",
        "no-node-upgrade: its Machine no-node-M has the Node no-node-M, which does not exist",
        "none-upgrade: it has no Machine",
        "not-ready-upgrade: its Machine not-ready-M has the Node not-ready-M, which is not Ready",
        "two-upgrade: it has several Machines: two-M, two-M",
      ]);
      await surge(0, "down");
      expect(await machineNames()).toEqual([]);
    });

    test("a failed Machine is reported at once", async () => {
      await controller.addSource("a");
      controller.fates["a-upgrade"] = "Failed";
      const output = expect.stringMatching(/a-upgrade-\w+ failed: no such size/);
      expect((await surge(1, "up")).problems).toMatchObject([{ code: "SURGE_MACHINE_FAILED", output }]);
    });

    test("the time-out says what the provider reports of a Machine that is stuck", async () => {
      await controller.addSource("a");
      controller.fates["a-upgrade"] = "stuck";
      expect(JSON.stringify((await surge(1, "up", "--surge-timeout", "5s")).problems)).toContain("over quota");
    });

    test("paused and empty groups get no machine", async () => {
      await controller.addSource("a");
      await controller.addSource("empty", { spec: { replicas: 0 } });
      await controller.addSource("paused", { metadata: { annotations: { "cluster.x-k8s.io/paused": "" } } });
      expect((await surge(0, "check")).sources).toEqual(["a"]);
    });

    if (provider === "openshift") {
      test("without Hive, the workers' sets are copied, and no copy has managed-upgrade-operator's label", async () => {
        for (const role of ["worker", "infra"]) {
          const labels = { [flavour.nameLabel]: role, "machine.openshift.io/cluster-api-machine-role": role };
          const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: flavour.machine } };
          await controller.addSource(role, { labels: {}, spec });
        }
        await surge(0, "up");
        expect(await extraNames()).toEqual(["worker-upgrade"]);
        expect(JSON.stringify(await controller.extras())).not.toContain("upgrade.managed");
        // The last release gave its copies that label.
        const labels = { "upgrade.managed.openshift.io": "true" };
        await management.call("PATCH", `${controller.groups}/worker-upgrade`, { metadata: { labels } });
        await surge(0, "down");
        expect(await extraNames()).toEqual([]);
      });
    } else {
      test("a copy keeps the watch filter and the waiver of preflight, with rights in one namespace only", async () => {
        const labels = { "cluster.x-k8s.io/watch-filter": "east" };
        const annotations = { "machineset.cluster.x-k8s.io/skip-preflight-checks": "All" };
        await controller.addSource("a", { labels: { ...flavour.labels, ...labels }, metadata: { annotations } });
        management.intercept = (_method, path) =>
          /\/machine[a-z]*(\?|$)/.test(path) && !path.includes("/namespaces/fleet/") && 403;
        await surge(0, "up", "--machine-cluster", "fleet/east");
        expect(await controller.extras()).toMatchObject([{ metadata: { labels, annotations } }]);
      });

      test("the workload's kubeconfig is read again once its token has expired", async () => {
        await controller.addSource("a");
        let isExpired = false;
        let hasExpired = false;
        management.intercept = (_method, path) => {
          if (path.includes("east-kubeconfig")) isExpired = false;
        };
        other.intercept = (_method, path) => {
          if (!hasExpired && path.includes("/nodes/")) [isExpired, hasExpired] = [true, true];
          return isExpired && 401;
        };
        await surge(0, "up");
        expect(hasExpired).toBe(true);
      });
    }

    test("long names and sets without labels get copies, and sets that are not ours or are going are not counted", async () => {
      const long = "x".repeat(60);
      await Promise.all([`${long}-1`, `${long}-2`, "a"].map((name) => controller.addSource(name, { bare: true })));
      const note = (source, reservation) => ({
        "slipway.io/surge": JSON.stringify({ version: 1, source, reservation }),
      });
      const { uid } = (await workload.call("GET", "/api/v1/namespaces/kube-system")).metadata;
      const plant = (name, owner, metadata) =>
        controller.addSource(name, { labels: { "slipway.io/surge-for": owner }, metadata, spec: { replicas: 0 } });
      await plant("a-upgrade", "another-cluster", { annotations: note("a", "manual") });
      await plant("earlier", uid, { annotations: note("a", "upgrade 1 2") });
      await plant("going", uid, { annotations: note("a", "manual"), finalizers: ["example.com/hold"] });
      await management.call("DELETE", `${controller.groups}/going`);
      await surge(0, "up");
      const made = (await extraNames()).filter((name) => /-[0-9a-f]{6}-upgrade$/.test(name));
      expect([made.length, Math.max(...made.map((name) => name.length))]).toEqual([3, 63]);
      await management.call("PATCH", `${controller.groups}/going`, { metadata: { finalizers: null } });
      for (const name of [`${long}-1`, `${long}-2`, "a"])
        await management.call("DELETE", `${controller.groups}/${name}`);
      await surge(0, "down");
      expect(await extraNames()).toEqual(["a-upgrade"]);
    });

    test("no source is a recorded skip, and a failed list is an error", async () => {
      expect((await surge(0, "up")).plan).toMatchObject({ steps: [], warnings: [{ code: "SURGE_SKIPPED" }] });
      expect(await surge(0, "check")).toMatchObject({ available: false });
      management.intercept = (_method, path) => path.includes("machine") && 403;
      expect((await surge(1, "up")).error.problems).toMatchObject([{ code: "KUBERNETES_API_ERROR" }]);
    });

    test("capacity that pods need stays, and a stuck release names every node and forces nothing", async () => {
      await addZones();
      await surge(0, "up");
      const [first, second] = await machineNames();
      const containers = [{ name: "main", image: "x", resources: { requests: { cpu: "1500m" } } }];
      await addPod("one", { nodeName: first, containers });
      await addPod("other", { nodeName: second, containers });
      expect((await surge(1, "down")).problems).toMatchObject([{ code: "SURGE_STILL_NEEDED" }]);
      expect((await extraNames()).length).toBe(3);
      const { problems } = await surge(1, "down", "--even-if-needed", ...QUICK);
      expect(problems).toMatchObject(
        [first, second].map((name) => ({ code: "DRAIN_TIMED_OUT", message: expect.stringContaining(name) })),
      );
      expect([await podNames(), await machineNames()]).toEqual([
        ["one", "other"],
        [first, second],
      ]);
    });

    test("a machine stays for a pod whose volume is on it", async () => {
      await controller.addSource("a");
      await surge(0, "up");
      const [nodeName] = await machineNames();
      const [metadata, size, accessModes] = [{ name: provider }, { storage: "1Gi" }, ["ReadWriteOnce"]];
      const nodeAffinity = {
        required: {
          nodeSelectorTerms: [{ matchFields: [{ key: "metadata.name", operator: "In", values: [nodeName] }] }],
        },
      };
      await workload.call("POST", "/api/v1/persistentvolumes", {
        metadata,
        spec: { capacity: size, accessModes, local: { path: "/data" }, nodeAffinity },
      });
      const spec = { accessModes, resources: { requests: size }, volumeName: provider };
      await workload.call("POST", "/api/v1/namespaces/default/persistentvolumeclaims", { metadata, spec });
      await addPod("db", { nodeName, volumes: [{ name: "data", persistentVolumeClaim: { claimName: provider } }] });
      expect((await surge(1, "down")).problems).toMatchObject([{ code: "SURGE_STILL_NEEDED", output: "default/db" }]);
    });

    test("strategies go by this drain's clock, by true selectors and by UID, and one pod's error stops no other", async () => {
      await Promise.all(["a", "b"].map((name) => controller.addSource(name)));
      await surge(0, "up");
      const [nodeName] = await machineNames();
      controller.fates["b-upgrade"] = "undeletable";
      await workload.call("DELETE", `/api/v1/nodes/${(await machineNames())[1]}`);
      const taints = [
        { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule", timeAdded: "2020-01-01T00:00:00Z" },
      ];
      const annotations = { "slipway.io/drain": "1 earlier.0 999999" };
      await workload.call("PATCH", `/api/v1/nodes/${nodeName}`, {
        metadata: { annotations },
        spec: { unschedulable: true, taints },
      });
      for (const name of ["guarded", "plain", "reborn", "refused"]) await addPod(name, { nodeName });
      await addPod("mirror", { nodeName }, { annotations: { "kubernetes.io/config.mirror": "1" } });
      const selector = { matchExpressions: [{ key: "app", operator: "In", values: ["guarded"] }] };
      await workload.call("POST", "/apis/policy/v1/namespaces/default/poddisruptionbudgets", {
        ...budget("guard", ""),
        spec: { minAvailable: 1, selector },
      });

      await surge(
        1,
        "down",
        "--drain-timeout",
        "1h",
        "--drain-force",
        "delete-pods",
        "--deadline",
        "release-machines=3s",
      );
      expect((await podNames()).length).toBe(5);

      workload.intercept = async (method, path) => {
        if (method !== "DELETE" || !path.endsWith("/reborn"))
          return method === "DELETE" && path.endsWith("/refused") && 500;
        await workload.call("DELETE", `${PODS}/reborn`, { gracePeriodSeconds: 0 });
        await addPod("reborn", { nodeName: "ordinary" });
      };
      const [{ output }] = (await surge(1, "down", ...QUICK, "--drain-force", "delete-pods")).problems;
      expect(await podNames()).toEqual(["guarded", "mirror", "reborn", "refused"]);
      expect(output).toMatch(/guarded: the PodDisruptionBudget default.guard .*\n.*refused: injected/);

      workload.intercept = () => undefined;
      const running = begin(
        "down",
        ...QUICK,
        "--drain-force",
        "delete-pods",
        "--drain-budget-timeout",
        "0",
        "--deadline",
        "release-machines=15s",
      );
      await eventually(async () => expect(await podNames()).toEqual(["mirror", "reborn"]));
      const problems = [{ code: "SURGE_RELEASE_TIMED_OUT", output: expect.stringMatching(/^b-upgrade-\w+$/) }];
      expect(JSON.parse((await running.ended).stdout).problems).toMatchObject(problems);
    });

    test("a bad setting or a kubeconfig that runs a program is refused before any call", async () => {
      const calls = [];
      management.intercept = (method) => void calls.push(method);
      const bad = await surge(2, "down", "--drain-ignore-namespace", "(");
      writeFiles(home, { kubeconfig: management.kubeconfig.replace('"token"', '"exec"') });
      const codes = [bad, await surge(2, "up")].map(({ error }) => error.problems[0].code);
      expect([codes, calls]).toEqual([["INVALID_POLICY", "INVALID_KUBECONFIG"], []]);
    });
  });
});
