import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { packagePath } from "../../lib/package-path.js";
import { inOrder } from "../support/in-order.js";
import { imagesServedBy, markOfImage, pushImage, uploadStatuses } from "../support/lab-registry.js";
import { LabServices } from "../support/lab-services.js";
import { describeInLab, eventually, hook, RealLab } from "../support/real-lab.js";

const HOOK_PHASES = ["install", "scaleup", "uninstall", "init-host", "clean-host"].flatMap((phase) => [
  `pre-${phase}`,
  `post-${phase}`,
]);
// Text that a shell would act on if it were ever taken for code.
const RACK = `it's "4" $(touch /pwned) \`id\``;

describeInLab("a cluster on real hosts", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(8);
  });
  afterAll(() => lab.down());
  inOrder();

  const hooks = HOOK_PHASES.map((phase) =>
    hook(
      phase,
      phase,
      `echo "${phase} $(command -v containerd >/dev/null && echo runtime) $Rack" >>/var/log/hooks.log`,
    ),
  );
  const hooksRun = async (number) =>
    (await lab.onHost(number, "cat /var/log/hooks.log"))
      .trimEnd()
      .split("\n")
      .map((line) => line.trim());
  const fileOf = (masters, plainWorkers) =>
    lab.clusterfile(
      {
        hostAliases: [{ ip: "198.18.0.200", hostnames: ["nfs.lab"] }],
        hosts: [
          { ips: masters, roles: ["master"] },
          {
            ips: [lab.address(4)],
            roles: ["node", "db"],
            ssh: { pk: lab.ssh.pk },
            env: [`Rack=${RACK}`],
            labels: { "example.com/disk": "ssd" },
            taints: ["dedicated=db:NoSchedule"],
          },
          { ips: lab.addresses(...plainWorkers), roles: ["node"] },
        ],
      },
      ...hooks,
    );
  const clusterfile = (...plainWorkers) => fileOf([`${lab.address(1)}-${lab.address(3)}`], plainWorkers);
  const serviceAnswers = () =>
    eventually(async () =>
      expect(await lab.kubectl("exec", "caller", "--", "wget", "-qO-", "-T", "3", "http://hello")).toBe(
        "Hello from host5\n",
      ),
    );

  test("bad input is reported all at once, and no host changes", async () => {
    const file = lab.clusterfile({
      image: "no/such:image",
      hosts: [
        { ips: [lab.address(1)], roles: ["master"] },
        { ips: [lab.address(2)], roles: ["node"], ssh: { passwd: "wrong-password" } },
        { ips: ["198.18.0.250", lab.address(1)], roles: ["node"] },
      ],
    });
    const { code, stdout, stderr } = await lab.slipway("apply", "-f", file, "--yes", "--json");
    expect(code).toBe(2);
    for (const fault of ["DUPLICATE_ADDRESS", "IMAGE_NOT_FOUND", "LOGIN_REFUSED", "HOST_UNREACHABLE"]) {
      expect(stdout).toContain(fault);
    }
    expect(stderr).toMatch(/198\.18\.0\.250 +\d+ +login/);
    expect(stdout + stderr).not.toContain("wrong-password");
    await lab.expectAsBefore(1, 2);
  });

  test("apply takes six bare hosts to three masters and three workers", async () => {
    const operation = await lab.json("apply", "-f", clusterfile(5, 6), "--yes");
    expect(operation).toMatchObject({ state: "succeeded", hosts: Array(6).fill({ state: "succeeded" }) });
    await lab.useMaster(2);
    await lab.expectReadyNodes(1, 2, 3, 4, 5, 6);
    await lab.expectEtcdMembers(1, 2, 3);

    const { host1, host4, host5 } = await lab.nodes();
    const roles = (node) =>
      Object.keys(node.metadata.labels).flatMap((key) => /^node-role.*\/(.*)/.exec(key)?.[1] ?? []);
    expect([host1, host4, host5].map(roles)).toEqual([["control-plane", "master"], ["db", "node"], ["node"]]);
    expect(host4.metadata.labels["example.com/disk"]).toBe("ssd");
    await eventually(async () =>
      expect((await lab.nodes()).host4.spec.taints).toEqual([{ key: "dedicated", value: "db", effect: "NoSchedule" }]),
    );
    expect(await lab.onHost(5, "getent hosts nfs.lab")).toContain("198.18.0.200");
    const kubeletLog = await lab.onHost(5, "journalctl -u kubelet -o cat | grep -E 'Started kubelet|config path'");
    expect(kubeletLog).not.toContain("Unable to read config path");
    const registry = await lab.kubectl(
      "-n",
      "kube-system",
      "get",
      "cm",
      "sealer-registry",
      "-o",
      "jsonpath={.data.registry}",
    );
    expect(parse(registry).local.deployhosts).toEqual(lab.addresses(1, 2, 3));
    expect(await hooksRun(1)).toEqual([
      "pre-install",
      "pre-init-host",
      "post-init-host runtime",
      "post-install runtime",
    ]);
    expect(await hooksRun(4)).toEqual([`pre-init-host  ${RACK}`, `post-init-host runtime ${RACK}`]);
  });

  test("a pod on one worker reaches a pod on another by its Service's name, with images from the registry", async () => {
    const app = join(lab.home, "app.yaml");
    writeFileSync(app, readFileSync(packagePath("deploy/lab/demo-app.yaml"), "utf8").replace("host3", "host5"));
    await eventually(() => lab.kubectl("apply", "-f", app));
    await serviceAnswers();
    const images = await lab.kubectl("get", "pods", "-A", "-o", "jsonpath={..imageID}");
    expect(new Set(images.split(" ").map((id) => id.split("/")[0]))).toEqual(new Set(["sea.hub:5000"]));
  });

  test("status and kubeconfig describe the live cluster", async () => {
    const { hosts } = await lab.json("status");
    expect(hosts.map(({ name, state }) => `${name} ${state}`)).toEqual([1, 2, 3, 4, 5, 6].map((n) => `host${n} ready`));
    const file = join(lab.home, "given-kubeconfig");
    writeFileSync(file, await lab.succeeds(lab.slipway("kubeconfig")));
    const ready = lab.inside(lab.tools.kubectl, "--kubeconfig", file, "get", "--raw", "/readyz");
    expect(await lab.succeeds(ready)).toBe("ok");
  });

  test("the same file again plans nothing and changes nothing", async () => {
    const changeTimes = "find /etc /var/lib/slipway /var/log/hooks.log -type f -printf '%p %C@\\n' | sort";
    const look = async () => ({
      files: await Promise.all([1, 4].map((number) => lab.onHost(number, changeTimes))),
      nodes: Object.values(await lab.nodes()).map(({ metadata, spec }) => [
        metadata.labels,
        metadata.annotations,
        spec,
      ]),
      state: await lab.kubectl("-n", "kube-system", "get", "secret/slipway-state", "cm/sealer-registry", "-o", "yaml"),
    });
    const before = await look();
    expect(await lab.json("plan", "-f", clusterfile(5, 6))).toMatchObject({ changes: [], steps: [] });
    expect(await lab.json("apply", "-f", clusterfile(5, 6), "--yes")).toMatchObject({ state: "succeeded", hosts: [] });
    expect(await look()).toEqual(before);
  });

  test("one apply adds a worker, and drains and cleans another", async () => {
    const image = "sea.hub:5000/library/busybox:lab";
    await lab.kubectl("cordon", "host5");
    await lab.kubectl(
      "create",
      "deployment",
      "mover",
      `--image=${image}`,
      "--",
      "sh",
      "-c",
      "trap exit TERM; sleep 86400 & wait",
    );
    await lab.kubectl("rollout", "status", "deployment/mover", "--timeout=3m");
    await lab.kubectl("uncordon", "host5");
    const moverRunsOn = () => lab.kubectl("get", "pods", "-l", "app=mover", "-o", "jsonpath={..nodeName}");
    expect(await moverRunsOn()).toBe("host6");

    const { id } = await lab.json("apply", "-f", clusterfile(5, 7), "--yes");
    await lab.expectReadyNodes(1, 2, 3, 4, 5, 7);
    const logs = JSON.stringify(await lab.json("op", "logs", id));
    expect(logs).toContain("This node has joined the cluster");
    expect(logs).not.toContain("The watch on the Node failed");
    expect(await moverRunsOn()).toMatch(/^host[57]$/);
    expect((await hooksRun(1)).slice(-2)).toEqual(["pre-scaleup runtime", "post-scaleup runtime"]);
    expect((await hooksRun(6)).slice(-2)).toEqual(["pre-clean-host runtime", "post-clean-host"]);
    await lab.expectAsBefore(6);
  });

  test("removing every master is refused", async () => {
    const { code, stderr } = await lab.slipway("scale-down", "--masters", lab.addresses(1, 2, 3).join(), "--yes");
    expect([code, stderr]).toEqual([3, expect.stringContaining("without a master")]);
  });

  let images: Record<string, string>;
  test("a node cannot upload to the registry, and an image that Slipway pushes is on every replica at once", async () => {
    expect(await uploadStatuses(lab, 4, [1, 2, 3])).toEqual(["405"]);
    await pushImage(lab, 1, "team/late:v1", "late");
    images = await imagesServedBy(lab, 3);
    expect(Object.keys(images)).toEqual(expect.arrayContaining(["team/late:v1", "kube-apiserver:v1.34.3"]));
  });

  test("with the first master dead, a worker reaches the API and pulls a new image", async () => {
    // One call for each master, since the proxy takes them in turn.
    const calls =
      "for _ in 1 2 3; do kubectl --kubeconfig /etc/kubernetes/kubelet.conf --cache-dir /var/log/kubectl --request-timeout 3s get node host4 || exit; done";
    await lab.power("stop", 1);
    await eventually(() => lab.onHost(4, calls));
    expect(await markOfImage(lab, 4, "team/late:v1")).toBe("late");
    // The kubelet would hide a failed pull by trying again.
    const failures = await lab.kubectl("get", "events", "--field-selector=reason=Failed", "-o", "jsonpath={..message}");
    expect(failures).not.toContain("team/late");
  });

  test("with four processes, grpcurl starts and follows a scale-up, and a NATS subscriber sees every step", async ({
    onTestFinished,
  }) => {
    onTestFinished(() => lab.stopDaemons());
    // These services have never seen the cluster, and its first master is dead: the image and the Clusterfile must be enough.
    const services = await new LabServices(lab).up();
    const [[nats], [server]] = [services.nats, services.servers];
    expect(await lab.json("--server", server, "apply", "-f", clusterfile(5, 7), "--yes")).toMatchObject({ hosts: [] });

    const auditor = lab.daemon([process.execPath, packagePath("test/support/print-audit.mjs"), nats]);
    await auditor.prints("subscribed");
    const grpcurl = async (method, request) => {
      const printed = await lab.succeeds(
        lab.inside(
          lab.tools.grpcurl,
          "-plaintext",
          "-H",
          `authorization: Bearer ${lab.env.SLIPWAY_TOKEN}`,
          "-d",
          JSON.stringify(request),
          server,
          method,
        ),
      );
      return JSON.parse(`[${printed.replaceAll("\n}\n{", "\n},{")}]`);
    };
    expect(await grpcurl("grpc.health.v1.Health/Check", {})).toEqual([{ status: "SERVING" }]);
    const request = { request_id: "grow-1", nodes: [lab.address(6)] };
    const [{ operation }] = await grpcurl("slipway.v1.ClusterService/ScaleUp", request);
    const [repeated] = await grpcurl("slipway.v1.ClusterService/ScaleUp", request);
    expect(repeated.operation.id).toBe(operation.id);
    const updates = await grpcurl("slipway.v1.OperationService/WatchOperation", { id: operation.id });
    expect(updates.at(-1).event).toMatchObject({ type: "EVENT_TYPE_ENDED", state: "OPERATION_STATE_SUCCEEDED" });
    expect((await lab.nodes()).host6.status.conditions).toContainEqual(
      expect.objectContaining({ type: "Ready", status: "True" }),
    );

    await auditor.prints(`slipway.audit.lab.${operation.id}.ended`);
    const heard = auditor.stdout
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line).event);
    expect(heard.map(({ data }) => data.sequence)).toEqual(heard.map((_, index) => index + 1));
    const named = (steps) => steps.map(({ phase, host }) => `${phase} ${host ?? ""}`).sort();
    for (const type of ["io.slipway.step-started", "io.slipway.step-succeeded"]) {
      expect(named(heard.filter((event) => event.type === type).map(({ data }) => data))).toEqual(
        named(operation.plan.steps),
      );
    }
    expect(named(operation.plan.steps)).toContain(`join-worker ${lab.address(6)}`);
    expect(lab.daemons.map(({ stdout, stderr }) => stdout + stderr).join()).not.toContain(lab.ssh.passwd);
  });

  test("removing a healthy master is refused with the arithmetic, and changes nothing", async () => {
    const look = async () => [
      Object.keys(await lab.nodes()),
      await lab.onHost(3, "ls -l /etc/kubernetes/* /opt/slipway-image/proxy"),
      await lab.onHost(4, "cat /opt/slipway-image/proxy/haproxy.cfg"),
    ];
    const before = await look();
    const { code, stderr } = await lab.slipway("scale-down", "--masters", lab.address(3), "--yes");
    expect([code, stderr]).toEqual([3, expect.stringContaining("it would have 1 of 2, and quorum needs 2")]);
    expect(await look()).toEqual(before);
  });

  test("from an empty home, one apply replaces the dead master and removes a stopped worker", async () => {
    expect((await lab.json("status")).problems).toContainEqual(
      expect.objectContaining({ host: lab.address(1), next: expect.stringContaining("slipway scale-down --masters") }),
    );
    await lab.power("stop", 7);
    const newcomer = await lab.newcomer();
    await newcomer.json("apply", "-f", fileOf(lab.addresses(2, 3, 8), [5, 6]), "--yes");
    await lab.expectReadyNodes(2, 3, 4, 5, 6, 8);
    await lab.expectEtcdMembers(2, 3, 8);
    for (const number of [2, 3, 8]) expect(await imagesServedBy(lab, number)).toEqual(images);
    expect(await newcomer.json("status")).toMatchObject({ problems: [], drift: [] });
  });

  test("scale-down removes a master", async () => {
    await lab.json("scale-down", "--masters", lab.address(8), "--yes");
    await lab.expectReadyNodes(2, 3, 4, 5, 6);
    await lab.expectEtcdMembers(2, 3);
    await lab.expectAsBefore(8);
    await serviceAnswers();
  });

  test("delete leaves every host as it was, also one whose kubelet was cut off while writing a checkpoint", async () => {
    await lab.onHost(5, "cp /var/lib/kubelet/{cpu_manager_state,.4064646671}");
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(2, 3, 4, 5, 6);
    expect((await hooksRun(5)).slice(-2)).toEqual(["pre-clean-host runtime", "post-clean-host"]);
    const everyHook = (await Promise.all([2, 3].map(hooksRun))).flat().filter((line) => line.includes("uninstall"));
    expect(everyHook).toEqual(["pre-uninstall runtime", "post-uninstall"]);
  });

  test("the hosts can be installed again, in other roles and with an older image", async () => {
    const { image } = await lab.outsideJson("lab", "image", "--kubernetes", "1.33.4");
    const flags = ["--masters", lab.address(5), "--nodes", lab.address(2), "--passwd", lab.ssh.passwd];
    await lab.json("run", image, ...flags, "--yes");
    await lab.useMaster(5);
    await lab.expectReadyNodes(2, 5);
  });

  test("an upgrade keeps a cordon, and settings that were made in the cluster and on a host", async () => {
    await lab.kubectl("cordon", "host2");
    await lab.onHost(2, "echo 'maxPods: 55' >>/var/lib/kubelet/config.yaml");
    const edit = "s/^ *- name: shutdown-send-retry-after$/      - { name: event-ttl, value: 2h }\\n&/";
    await lab.onHost(5, `kubectl -n kube-system get cm kubeadm-config -o yaml | sed '${edit}' | kubectl replace -f -`);

    await lab.json("upgrade", lab.image, "--yes");

    expect(await lab.versions()).toEqual({ host2: "v1.34.3 cordoned", host5: "v1.34.3" });
    expect((await lab.nodes()).host2.status.capacity.pods).toBe("55");
    expect(await lab.onHost(5, "pgrep -a kube-apiserver; kubectl version")).toMatch(
      /--event-ttl=2h.*Server Version: v1.34.3/s,
    );
    expect(await lab.json("status")).toMatchObject({
      image: lab.image,
      problems: [{ code: "NODE_CORDONED", host: lab.address(2) }],
      drift: [],
    });
  });
});
