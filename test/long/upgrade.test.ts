import { setTimeout as delay } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, hook, RealLab, SLIPWAY } from "../support/real-lab.js";
import { keepCalling, web } from "../support/workloads.js";

const ALL = [1, 2, 3, 4, 5, 6];
// Calls the API as a worker's kubelet does: through the node's proxy, and with a few retries.
const WATCH_API = `
  key=/var/lib/kubelet/pki/kubelet-client-current.pem
  while sleep 0.25; do
    curl -fsm 2 --retry 3 --retry-all-errors -o /var/log/api-answer --cacert /etc/kubernetes/pki/ca.crt --cert $key \\
      https://apiserver.cluster.local:7443/api/v1/nodes/host6 && echo answered || echo "failed with $?"
  done >/var/log/api-answers`;

describeInLab("an upgrade of three masters and three workers, under load", () => {
  let lab: RealLab;
  let image: string;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(7, ["--kubernetes", "1.33.4"]);
    ({ image } = await lab.outsideJson("lab", "image"));
    const documents = [
      hook("each", "upgrade-host", "kubelet --version >>/var/log/hooks.log"),
      hook("last", "upgrade", "kubectl get nodes --no-headers | grep -c v1.34.3 >>/var/log/hooks.log"),
    ];
    await lab.json("apply", "-f", lab.fileOf([1, 2, 3], [4, 5, 6], {}, ...documents), "--yes");
    await lab.useMaster(1);
    await eventually(() => lab.create(...web()));
    await lab.kubectl("rollout", "status", "deployment/web", "--timeout=3m");
  });
  afterAll(() => lab.down());
  inOrder();

  test("no request fails, though Slipway is killed after the first master and again in a drain", {
    timeout: 45 * 60_000,
  }, async () => {
    const url = `http://${lab.address(1)}:30080`;
    await eventually(() => lab.onHost(6, `curl -fsm 2 ${url}`));
    const expectNoFailedCall = await keepCalling(lab, url);
    await lab.onHost(
      6,
      `cat >/var/log/watch.sh <<'END'\n${WATCH_API}\nEND\nsystemd-run -u api-caller bash /var/log/watch.sh`,
    );
    const kubectl = [lab.tools.kubectl, "--kubeconfig", `${lab.home}/kubeconfig`, "--cache-dir", `${lab.home}/kubectl`];
    const watch = [
      ...kubectl,
      "get",
      "nodes",
      "--watch",
      "-o",
      'jsonpath={.metadata.name} {.spec.unschedulable}{"\\n"}',
    ];
    const carrier = (await lab.pods("-l", "app=web")).map(({ spec }) => spec.nodeName).sort()[0];
    const upgrade = ["upgrade", image, "--yes"];
    const killAt = async (line, isDue = async () => undefined) => {
      const run = lab.daemon([...SLIPWAY, ...upgrade]);
      await new Promise((resolve, reject) => {
        run.child.stderr.on("data", () => run.stderr.includes(line) && resolve(undefined));
        run.ended.then(() => reject(new Error(run.stderr)));
      });
      await isDue();
      run.child.kill("SIGKILL");
      await run.ended;
    };

    await killAt(`${lab.address(1)} end-turn: done`);
    // The first master's API server restarts once more, with its new kubelet.
    const watches = [];
    let isWatching = true;
    onTestFinished(() => {
      isWatching = false;
    });
    const keepWatching = () => {
      watches.push(lab.daemon(watch));
      watches.at(-1).ended.then(() => delay(2_000).then(() => isWatching && keepWatching()));
    };
    keepWatching();
    await killAt(`${lab.address(Number(carrier.at(-1)))} drain: started`, () =>
      eventually(async () =>
        expect((await lab.pods("-l", "app=web")).some(({ metadata }) => metadata.deletionTimestamp)).toBe(true),
      ),
    );
    expect(await lab.versions()).toMatchObject({ host3: "v1.34.3", [carrier]: "v1.33.4 cordoned" });
    await lab.json(...upgrade);

    await expectNoFailedCall();
    const answers = await lab.onHost(6, "systemctl is-active --quiet api-caller && cat /var/log/api-answers");
    expect(new Set(answers.trimEnd().split("\n"))).toEqual(new Set(["answered"]));
    expect(Object.values(await lab.versions())).toEqual(ALL.map(() => "v1.34.3"));
    const [cordoned, cordons] = [new Set(), watches.map(({ stdout }) => stdout).join("")];
    for (const line of cordons.trim().split("\n")) {
      const [name, isCordoned] = line.split(" ");
      cordoned[isCordoned ? "add" : "delete"](name);
      expect(cordoned.size).toBeLessThanOrEqual(1);
    }
    expect(new Set(cordons.match(/host\d true/g)).size).toBe(6);
  });

  test("every component is new, each hook has run once, and nothing is left to do", async () => {
    await lab.stopDaemons();
    const images = (await lab.pods("-A"))
      .map(({ spec }) => spec.containers[0].image)
      .filter((name) => name.includes("/kube-"));
    expect(images.map((name) => name.split(":").at(-1))).toEqual(Array(15).fill("v1.34.3"));
    await lab.expectEtcdMembers(1, 2, 3);
    const hooks = await Promise.all(ALL.map((number) => lab.onHost(number, "cat /var/log/hooks.log")));
    expect(hooks.join("").trim().split("\n").sort()).toEqual(["6", ...ALL.map(() => "Kubernetes v1.33.4")]);
    expect(await lab.json("status")).toMatchObject({ image, problems: [], drift: [] });
    expect((await lab.json("upgrade", image, "--yes")).plan.steps).toEqual([]);
  });

  test("a master that joins afterwards has the new version, and upgraded hosts leave as they came", async () => {
    await lab.json("scale-up", "--masters", lab.address(7), "--yes");
    expect((await lab.versions()).host7).toBe("v1.34.3");
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(1, 2, 4, 7);
  });
});
