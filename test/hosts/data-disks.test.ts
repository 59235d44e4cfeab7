import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { renderScript, type ScriptVariables } from "../../lib/hosts/render-script.js";
import { packagePath } from "../../lib/package-path.js";
import { quote } from "../../lib/shell.js";
import { LIST_DISKS, mountDisks, ROOTFS } from "../support/data-disks.js";
import { HostShell } from "../support/host-shell.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

const STATE = "/var/lib/slipway";
const CLUSTER = dirname(ROOTFS);
const REGISTRY = `${ROOTFS}/registry`;

describeInLab("data folders on disks of their own, on a host with no cluster", () => {
  let lab: RealLab;
  let shell: HostShell;
  const sh = (script: string): Promise<string> => lab.succeeds(shell.run(script));
  const script = (name: string, variables: ScriptVariables = {}): string =>
    renderScript(`services/host-agent/scripts/${name}.sh`, { cluster_id: "c", rootfs: ROOTFS, ...variables });
  const claimHost = (): Promise<string> =>
    sh(script("claim-host", { adopts: false, owner: `version=1\nid=c\nrootfs=${ROOTFS}\n` }));
  const RELEASE = script("release-host", { installation: "i", epoch: 1 });

  /** The real preparation of the rootfs, and then files where an image's layers would put them. */
  async function unpack(image: string): Promise<void> {
    const folders = Object.fromEntries(
      ["incoming", "previous", "originals"].map((name) => [name, `${CLUSTER}/${name}`]),
    );
    await sh(script("prepare-rootfs", { ...folders, image_digest: image }));
    await sh(
      `set -e; cd ${ROOTFS}; mkdir -p bin registry/docker; echo ${image} | tee bin/${image} registry/docker/${image} ${STATE}/image`,
    );
  }

  beforeAll(async () => {
    lab = new RealLab();
    await lab.upHosts(1);
    shell = new HostShell(lab);
  });
  afterAll(async () => {
    await shell.close();
    await lab.down();
  });
  afterEach(() =>
    sh(`findmnt -rno TARGET,FSROOT | awk '/.disks./ { print $1 }' | sort -r | xargs -r umount
      rm -rf /var/disks /var/lib/{sealer,slipway,slipway-image,containerd}`),
  );

  test.each([[[STATE]], [[dirname(CLUSTER)]], [[CLUSTER]], [[REGISTRY]], [[STATE, CLUSTER, REGISTRY]]])(
    "%j take one image after another, and are left as found",
    async (folders) => {
      await sh(mountDisks(folders));
      const before = await sh(LIST_DISKS);
      await claimHost();
      await unpack("one");
      await unpack("two");
      expect(await sh(`cat ${CLUSTER}/previous/bin/*; ls ${REGISTRY}/docker; stat -c %a ${STATE} ${ROOTFS}`)).toBe(
        "one\ntwo\n700\n700\n",
      );
      await sh(RELEASE);
      expect(await sh(LIST_DISKS)).toBe(before);
    },
  );

  test("a rootfs on a disk of its own keeps the earlier image, though links cannot leave the disk", async () => {
    await sh(`${mountDisks([ROOTFS])}; rm ${ROOTFS}/.owner`);
    const before = await sh(LIST_DISKS);
    await claimHost();
    await unpack("one");
    await unpack("two");
    expect(await sh(`cat ${CLUSTER}/previous/bin/*`)).toBe("one\n");
    await sh(RELEASE);
    expect(await sh(LIST_DISKS)).toBe(before);
  });

  test("a disk to which the registry was moved after the install is cleaned, and stays mounted", async () => {
    await claimHost();
    await unpack("one");
    await sh(`mv ${REGISTRY}/docker /var/tmp; ${mountDisks([REGISTRY])}`);
    const before = await sh(LIST_DISKS);
    await sh(`mv /var/tmp/docker ${REGISTRY}`);
    await sh(RELEASE);
    expect(await sh(LIST_DISKS)).toBe(before);
    expect(await sh(`ls -A ${ROOTFS}`)).toBe("registry\n");
  });

  test("any other mount in the rootfs stops the cleaning, and keeps its files", async () => {
    await claimHost();
    await unpack("one");
    await sh(mountDisks([`${ROOTFS}/bin/share`]));
    const before = await sh(LIST_DISKS);
    expect(await shell.run(RELEASE)).toMatchObject({ code: 1, stderr: expect.stringContaining("still mounted") });
    expect(await sh(LIST_DISKS)).toBe(before);
  });

  test.each(["before", "after"])("the runtime's disk, mounted %s the install, is emptied and stays", async (when) => {
    const folder = "/var/lib/containerd";
    const ledger = readFileSync(packagePath("deploy/base-image/rootfs/scripts/ledger.sh"), "utf8");
    const inLedger = (code: string): Promise<string> => sh(`part=containerd; . <(echo ${quote(ledger)}); ${code}`);
    if (when === "after") await inLedger(`note ${folder}`);
    await sh(`${mountDisks([folder])}; rm ${folder}/.owner`);
    const before = await sh(LIST_DISKS);
    await inLedger(`note ${folder}; mkdir ${folder}/content; [ ${when} = after ] || chmod 700 ${folder}`);
    await inLedger("restore_paths; close_ledger");
    expect(await sh(LIST_DISKS)).toBe(before);
  });
});
