import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { sha256 } from "../../lib/digest.js";
import { renderCode, renderScript, scriptSource } from "../../lib/hosts/render-script.js";
import { quote } from "../../lib/shell.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

const STATE = "/var/lib/slipway";
const PATHS = { rootfs: "/var/lib/rootfs", incoming: "/var/lib/incoming", originals: "/var/lib/originals" };

// The mount option turns off the writes that ext4, unlike some other file systems, starts when a file is replaced.
const NEW_DISK = `set -e; ! mountpoint -q /var/lib || umount /var/lib
  rm -f /run/disk; mke2fs -q -t ext4 /run/disk 32M; mount -o loop,noauto_da_alloc /run/disk /var/lib
  mkdir ${STATE} ${Object.values(PATHS).join(" ")}`;
// ext4's shutdown request acts like a power cut, and takes no reboot. These flags say what it drops: only the content
// of files, which leaves new names with nothing behind them, or the latest changes to names too.
const [CONTENT, NAMES_TOO] = [1, 2];
const loseWrites = (flag: number) => `set -e
  perl -e 'open my $disk, "<", "/var/lib" or die $!; ioctl $disk, 0x8004587d, my $flag = pack "L", ${flag} or die $!'
  umount /var/lib; mount -o loop,noauto_da_alloc /run/disk /var/lib`;

describeInLab("host scripts whose unsynced writes are lost, on a VM with no cluster", () => {
  const lab = new RealLab("vm");
  const sh = (script: string) => lab.onHost(1, script);
  const cutAfter = async (script: string, { given = ":", loses = CONTENT } = {}) => {
    await sh(`set -e; ${given}; sync -f /var/lib`);
    await sh(script);
    await sh(loseWrites(loses));
  };
  const hostScript = (name: string, variables: object) =>
    renderScript(`services/host-agent/scripts/${name}`, { ...PATHS, ...variables });
  const releaseHost = hostScript("release-host.sh", { cluster_id: "c", installation: "i", epoch: 1 });
  const imageScript = (code: string) =>
    [
      "part=test",
      ...["ledger", "units"].map((name) => scriptSource(`deploy/base-image/rootfs/scripts/${name}.sh`)),
      code,
    ].join("\n");

  beforeAll(async () => {
    await lab.upHosts(1);
    await sh("systemctl is-system-running --wait");
  });
  beforeEach(() => sh(NEW_DISK).then(() => undefined));
  afterAll(() => lab.down());

  test("a file that nobody syncs keeps its name and loses its content", async () => {
    await cutAfter("echo content >/var/lib/canary");
    expect(await sh("cat /var/lib/canary")).toBe("");
  });

  test("a note in the host's state is whole", async () => {
    await cutAfter(renderCode('put_file "$state/runtime" 600 image'));
    expect(await sh(`cat ${STATE}/runtime`)).toBe("image");
  });

  test("a claimed file is whole, and does not pass for one that the owner has edited", async () => {
    await cutAfter(renderCode("write_file site /var/lib/site.conf 644 content"));
    expect(await sh(renderCode("cat /var/lib/site.conf; ! is_edited /var/lib/site.conf"))).toBe("content");
  });

  test("a layer that is listed as received has its content", async () => {
    const receive = hostScript("receive-file.sh", { digest: sha256("content"), name: "a.layer" });
    await cutAfter(`printf content | bash -c ${quote(receive)}`);
    expect(await sh(`cat ${PATHS.incoming}/a.layer`)).toBe("content");
  });

  test("a layer that is noted as unpacked has its files", async () => {
    const layer = { digest: "a", gzip: false, part: "whole", deleted: [], emptied: [], keep_above: 0 };
    const given = `mkdir ${STATE}/layers; echo content >/run/file; tar -C /run -cf ${PATHS.incoming}/a.layer file`;
    await cutAfter(hostScript("unpack-layer.sh", { ...layer, note: "0.unpacked" }), { given });
    expect(await sh(`ls ${STATE}/layers; cat ${PATHS.rootfs}/file`)).toBe("0.unpacked\ncontent\n");
  });

  test("a Config is whole, and the image's file that it replaced comes back when the Config goes", async () => {
    const write = (files: string[]) => hostScript("write-rootfs-files.sh", { files, image_digest: "" });
    const given = `printf original >${PATHS.rootfs}/replaced`;
    await cutAfter(write(["replaced", "644", btoa("one"), "added", "644", btoa("two")]), { given });
    expect(await sh(`cat ${PATHS.rootfs}/{replaced,added}`)).toBe("onetwo");
    await sh(write([]));
    expect(await sh(`cat ${PATHS.rootfs}/*`)).toBe("original");
  });

  test("a network that is marked as noted has its lists, so that the owner's links are not taken for ours", async () => {
    await cutAfter(
      renderCode(`${scriptSource("services/kube/scripts/node-network.sh")}note_network`, { pod_ranges: [] }),
    );
    expect(await sh(`cd ${STATE}/network; ls noted; cat links`)).toBe("noted\nlo\neth0\n");
  });

  test("a master's keys are whole in their copy before a restore stops the master", async () => {
    const given = `touch ${STATE}/kube; mkdir -p /etc/kubernetes; echo key >/etc/kubernetes/encryption.yaml`;
    const untilStop = `stop_node() { exit 0; }\n${scriptSource("services/kube/scripts/stop-master.sh")}`;
    await cutAfter(renderCode(untilStop, { aside: "/var/lib/aside" }), { given });
    expect(await sh("cat /var/lib/aside/kubernetes/encryption.yaml")).toBe("key\n");
  });

  test("a file that the image's scripts place is whole", async () => {
    await cutAfter(imageScript("echo content | place_text /var/lib/tool 755"));
    expect(await sh("cat /var/lib/tool")).toBe("content\n");
  });

  test.each([
    ["Slipway's", renderCode],
    ["the image's", imageScript],
  ])("an owner's file that %s scripts edit is whole, with its mode and the link to it", async (_, script) => {
    const given = "cd /var/lib; echo before >file; chmod 640 file; ln -s file link";
    await cutAfter(script("edit_file /var/lib/link s/before/after/"), { given });
    expect(await sh("cd /var/lib; cat file; stat -c %a file; readlink link")).toBe("after\n640\nfile\n");
  });

  test.each([
    ["Slipway's", renderCode("write_file site /var/lib/file 644 ours; release site")],
    ["the image's", imageScript("echo ours | place_text /var/lib/file 644; restore_paths")],
  ])("an owner's file that %s scripts have put back is whole", async (_, script) => {
    await cutAfter(script, { given: "echo original >/var/lib/file" });
    expect(await sh("cat /var/lib/file")).toBe("original\n");
  });

  test("/etc/hosts keeps the owner's lines, and the copy of Slipway's own is whole", async () => {
    const given = "echo '127.0.0.1 localhost' >/var/lib/hosts; mv /etc/hosts /run; ln -s /var/lib/hosts /etc/hosts";
    await cutAfter(renderCode("set_hosts_lines api '127.0.0.1 api'"), { given });
    const ours = "127.0.0.1 api # slipway:api\n";
    const files = await sh(`cat /etc/hosts ${STATE}/hosts-lines; mv -f /run/hosts /etc/hosts`);
    expect(files).toBe(`127.0.0.1 localhost\n${ours}${ours}`);
  });

  test("the folders that the image's scripts have made go with their files", async () => {
    await cutAfter(imageScript("echo content | place_text /var/lib/new/folder/tool 755"));
    await sh(imageScript("restore_paths"));
    expect(await sh("ls /var/lib")).not.toContain("new");
  });

  test("a kernel setting that the image's scripts have noted is put back", async () => {
    await cutAfter(imageScript("note_settings vm/swappiness; echo 1 >/proc/sys/vm/swappiness"));
    expect(await sh(imageScript("restore_settings; cat /proc/sys/vm/swappiness"))).toBe("60\n");
  });

  test("a host that leaves gives a folder its mode back, and takes the key out of a copy of an edited file", async () => {
    const given = `echo id=c >${STATE}/owner; mkdir -m 755 /var/lib/disk; echo 'Basic c2VjcmV0Cg==' >/var/lib/file`;
    await cutAfter(renderCode("make_private /var/lib/disk; copy_aside /var/lib/file"), { given });
    await sh(releaseHost);
    expect(await sh("stat -c %a /var/lib/disk; cat /var/lib/slipway-edited/*/var/lib/file")).toBe(
      "755\nBasic REMOVED\n",
    );
  });

  test("a host that has been released stays released", async () => {
    await cutAfter(releaseHost, { given: `echo id=c >${STATE}/owner`, loses: NAMES_TOO });
    expect(await sh("ls /var/lib")).not.toContain("slipway");
  });

  test("a part whose install was cut off can be uninstalled", async () => {
    await cutAfter(imageScript(String.raw`printf '[Service]\nExecStart=true\n' | install_unit cut-off`));
    await sh(imageScript("uninstall_part"));
    expect(await sh("find /etc/systemd/system -name 'cut-off*'")).toBe("");
  });
});
