import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ociArchive, tinyImage } from "../support/container-archives.js";
import { inOrder } from "../support/in-order.js";
import {
  failedPullsDuring,
  imagesServedBy,
  markedArchive,
  markOfImage,
  pushImage,
  STORE,
  uploadStatuses,
} from "../support/lab-registry.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";
import { skopeo, skopeoCommand } from "../support/real-registry.js";

describeInLab("container images in a closed registry of three replicas", () => {
  const lab = new RealLab();
  const MASTERS = [1, 2, 3];
  const apply = () => lab.json("apply", "-f", lab.fileOf(MASTERS, [4]), "--yes");
  const namesOf = (images) => images.map(({ repository, tag }) => `${repository}:${tag}`);
  const tagsOn = async (number, repository) =>
    (await lab.onHost(number, `ls ${STORE}/docker/registry/v2/repositories/${repository}/_manifests/tags`))
      .split(/\s+/)
      .filter(Boolean);
  const pushTiny = async (name, text = name) => {
    const file = join(lab.home, `${name.replace(/\W/g, "-")}.tar`);
    await writeFile(file, ociArchive(await tinyImage(text), name).content);
    return lab.slipway("registry", "push", file, "--json");
  };

  beforeAll(async () => {
    await skopeoCommand();
    await lab.up(4);
    await apply();
    await lab.useMaster(2);
  });
  afterAll(() => lab.down());
  inOrder();

  test("no upload succeeds from a worker's files or from a pod", async () => {
    expect(await uploadStatuses(lab, 4, MASTERS)).toEqual(["405"]);
    // The lab's busybox speaks no TLS that the registry accepts, so the pod borrows its node's curl.
    const script = `for master in ${lab.addresses(...MASTERS).join(" ")}; do
      chroot /node curl -sk -o /dev/null -w '%{http_code} ' -X POST https://$master:5000/v2/team/x/blobs/uploads/; done`;
    const container = { name: "main", image: "sea.hub:5000/library/busybox:lab", command: ["sh", "-c", script] };
    await eventually(() =>
      lab.create({
        ...{ apiVersion: "v1", kind: "Pod", metadata: { name: "uploader" } },
        spec: {
          ...{ nodeName: "host4", restartPolicy: "Never", volumes: [{ name: "node", hostPath: { path: "/" } }] },
          containers: [{ ...container, volumeMounts: [{ name: "node", mountPath: "/node", readOnly: true }] }],
        },
      }),
    );
    await eventually(async () => expect(await lab.kubectl("logs", "uploader")).toMatch(/^(\d+ ){3}/));
    expect(await lab.kubectl("logs", "uploader")).toBe("405 405 405 ");
  });

  test("an OCI archive, a Docker archive and skopeo each reach every replica, and leave no drift", async () => {
    const dockerArchive = join(lab.home, "docker.tar");
    const source = `oci-archive:${await markedArchive(lab, 4, "from docker")}`;
    await skopeo("copy", source, `docker-archive:${dockerArchive}:registry.example.com/team/app:docker`);
    // Two at once, of which one is larger than any buffer on its way.
    await Promise.all([
      lab.json("registry", "push", dockerArchive),
      lab.succeeds(pushTiny("team/large:v1", randomBytes(30 * 2 ** 20))),
    ]);
    const copy =
      '"$@" --dest-tls-verify=false --dest-authfile "$PUSH_CONFIG/config.json" "$0" "docker://$PUSH_REGISTRY/team/app:skopeo"';
    const marked = `oci-archive:${await markedArchive(lab, 4, "from skopeo")}`;
    await lab.succeeds(
      lab.slipway("registry", "serve", "--", "sh", "-c", copy, marked, ...(await skopeoCommand()), "copy"),
    );

    for (const number of MASTERS) expect(await tagsOn(number, "team/app")).toEqual(["docker", "skopeo"]);
    expect(await markOfImage(lab, 4, "team/app:docker")).toBe("from docker");
    expect(await markOfImage(lab, 4, "team/app:skopeo")).toBe("from skopeo");
    const { images } = await lab.json("registry", "ls");
    expect(namesOf(images)).toEqual(
      expect.arrayContaining(["team/app:skopeo", "team/large:v1", "library/busybox:lab"]),
    );
    expect([...new Set(images.map(({ replicas }) => replicas.length))]).toEqual([3]);
    expect((await lab.json("status")).drift).toEqual([]);
  });

  test("prune removes only what is old and unnamed, from every replica, and apply does not bring it back", async () => {
    const pushes = ["unused", "revision", "template", "job"].map((tag) => lab.succeeds(pushTiny(`team/old:${tag}`)));
    await Promise.all(pushes);
    await lab.kubectl("create", "deployment", "idle", "--image=sea.hub:5000/team/old:revision", "--replicas=0");
    await eventually(async () => expect(await lab.kubectl("get", "replicasets", "-o", "name")).toContain("idle"));
    await lab.kubectl("set", "image", "deployment/idle", "*=quay.example.com/team/old:template");
    await lab.kubectl("create", "cronjob", "yearly", "--image=team/old:job", "--schedule=0 0 30 2 *");
    expect((await lab.json("registry", "prune", "--dry-run")).images).toEqual([]);

    const asked = await lab.slipway("registry", "prune", "--keep", "0");
    expect([asked.code, asked.stderr]).toEqual([3, expect.stringContaining("team/old:unused")]);
    expect(await tagsOn(1, "team/old")).toContain("unused");
    await lab.onHost(3, "systemctl stop slipway-registry");
    const refusal = await lab.slipway("registry", "prune", "--keep", "0", "--yes");
    await lab.onHost(3, "systemctl start slipway-registry");
    expect([refusal.code, refusal.stderr]).toEqual([3, expect.stringContaining("its replica is down")]);

    const before = await imagesServedBy(lab, 1);
    const pruned = await lab.json("registry", "prune", "--keep", "0", "--yes");
    expect(namesOf(pruned.images)).toEqual(["team/large:v1", "team/old:unused"]);
    expect(pruned.freedBytes).toBeGreaterThan(30 * 2 ** 20);
    expect((await apply()).plan.changes).toEqual([]);
    const { "team/large:v1": _large, "team/old:unused": _unused, ...kept } = before;
    expect(await imagesServedBy(lab, 3)).toEqual(kept);
    for (const number of MASTERS) expect(await tagsOn(number, "team/old")).toEqual(["job", "revision", "template"]);
    expect(JSON.stringify(await lab.json("audit"))).toMatch(/registry-pushed.*registry-pruned/);
  });

  test("replicas that were opened by hand are closed one at a time, with no failed pull", async () => {
    const reopen =
      "sed -i 's/enabled: true/enabled: false/' /opt/slipway-image/registry/config.yml; systemctl restart slipway-registry";
    for (const number of MASTERS) await lab.onHost(number, reopen);
    await eventually(async () => expect(await uploadStatuses(lab, 4, MASTERS)).toContain("202"));
    expect(await failedPullsDuring(lab, 4, "sea.hub:5000/library/busybox:lab", apply)).toEqual([]);
    expect(await uploadStatuses(lab, 4, MASTERS)).toEqual(["405"]);
  });

  test("a pushed image is pulled after the first master loses power; with one replica left, a push is refused", async () => {
    await pushImage(lab, 4, "team/tool:v1", "outlives a master");
    await lab.power("stop", 1);
    await eventually(() => lab.kubectl("get", "serviceaccount", "default"));
    expect(await markOfImage(lab, 4, "team/tool:v1")).toBe("outlives a master");

    const { warnings } = JSON.parse(await lab.succeeds(pushTiny("team/tool:two-copies")));
    expect(warnings).toMatchObject([{ code: "REPLICA_UNREACHABLE", host: lab.address(1) }]);
    await lab.power("stop", 2);
    const { code, stdout } = await pushTiny("team/tool:one-copy");
    expect([code, stdout]).toEqual([3, expect.stringContaining("TOO_FEW_REPLICAS")]);
    expect(await tagsOn(3, "team/tool")).toEqual(["two-copies", "v1"]);
  });
});
