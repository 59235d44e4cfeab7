import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { DEBIAN_PACKAGES, DEBIAN_SUITE } from "../../deploy/base-image/debian-programs.js";
import { portableDecompressor } from "../../deploy/base-image/portable-programs.js";
import { debianSystemIn } from "../../deploy/lab/image/lab-parts.js";
import { debianTree } from "../../deploy/lab/image/sources.js";
import { DECOMPRESSOR_FOLDER } from "../../lib/cluster/rootfs.js";
import { sha256 } from "../../lib/digest.js";
import { renderScript } from "../../lib/hosts/render-script.js";
import { moved, tarOf } from "../../lib/images/tar.js";
import { quote } from "../../lib/shell.js";
import { HostShell } from "../support/host-shell.js";
import { describeInLab, RealLab, SLIPWAY } from "../support/real-lab.js";

const ROOTFS = "/srv/rack 4:a/rootfs";
const FOLDER = `${ROOTFS}/${DECOMPRESSOR_FOLDER}`;
const FILES = Object.fromEntries(["a", "b", "c"].map((name) => [name, { text: randomBytes(100_000).toString("hex") }]));
const DIGESTS = Object.entries(FILES)
  .map(([name, { text }]) => `${sha256(text)}  ${name}\n`)
  .join("");

describeInLab("unpacking layers with the image's own decompressor, on a host with no cluster", () => {
  let lab: RealLab;
  let shell: HostShell;
  let tar: Buffer;
  let decompressor: Buffer;
  const sh = (script: string): Promise<string> => lab.succeeds(shell.run(script));
  const unpackedDigests = (): Promise<string> => sh(`cd ${quote(ROOTFS)}; sha256sum a b c`);

  async function unpack(layer: Buffer, gzip = true) {
    const receive = [...SLIPWAY.slice(1), "lab", "exec", "host1", "--", "dd", "status=none", "of=/srv/x.layer"];
    execFileSync(process.execPath, receive, { env: lab.env, input: layer });
    const files = ["extract-layer", "unpack-layer"].map((name) => `services/host-agent/scripts/${name}.sh`);
    const places = { rootfs: ROOTFS, incoming: "/srv", decompressor_folder: FOLDER, digest: "x" };
    return shell.run(
      renderScript(files, { ...places, gzip, part: "whole", note: "", deleted: [], emptied: [], keep_above: 0 }),
    );
  }

  beforeAll(async () => {
    lab = new RealLab();
    await lab.upHosts(1);
    shell = new HostShell(lab);
    tar = await buffer(tarOf(FILES));
    const system = await debianSystemIn(await debianTree(DEBIAN_SUITE, DEBIAN_PACKAGES, () => undefined));
    decompressor = gzipSync(await buffer(tarOf(moved(await portableDecompressor(system), DECOMPRESSOR_FOLDER))));
    // The host's gzip notes each time that it decompresses.
    await sh(`mv /usr/bin/gzip /usr/bin/gzip.real
      printf '%s\\n' '#!/bin/sh' '[ "$1" != -d ] || echo gzip >>/srv/used' 'exec gzip.real "$@"' >/usr/bin/gzip
      chmod +x /usr/bin/gzip`);
  });
  afterAll(async () => {
    await shell.close();
    await lab.down();
  });
  beforeEach(async () => {
    await sh(`umount ${quote(ROOTFS)}; rm -rf /srv/*; mkdir -p ${quote(ROOTFS)}`);
    await lab.succeeds(unpack(decompressor));
    await sh(": >/srv/used");
  });

  const inMembers = (size: number): Buffer =>
    Buffer.concat(
      Array.from({ length: Math.ceil(tar.length / size) }, (_, at) =>
        gzipSync(tar.subarray(at * size, (at + 1) * size)),
      ),
    );

  test.each([
    ["a compressed layer", () => gzipSync(tar)],
    ["a layer of stored blocks", () => gzipSync(tar, { level: 0 })],
    ["a layer of many members, as eStargz has", () => inMembers(512)],
  ])("%s is unpacked whole, without the host's gzip", async (_, layer) => {
    await lab.succeeds(unpack(layer()));
    expect(await unpackedDigests()).toBe(DIGESTS);
    expect(await sh("cat /srv/used")).toBe("");
  });

  test("a layer that is not compressed is unpacked too", async () => {
    await lab.succeeds(unpack(tar, false));
    expect(await unpackedDigests()).toBe(DIGESTS);
  });

  test("a layer that was cut short fails", async () => {
    expect((await unpack(gzipSync(tar).subarray(0, 200_000))).code).not.toBe(0);
  });

  test.each([
    ["the image has none", `rm -r ${quote(FOLDER)}`],
    ["a power cut has emptied its script", `: >${quote(FOLDER)}/igzip`],
    ["a power cut has emptied its library", `: >${quote(FOLDER)}/lib/libisal.so.2`],
    ["its disk allows no programs", `mount --bind -o noexec ${quote(ROOTFS)} ${quote(ROOTFS)}`],
  ])("the host's gzip is used when %s", async (_, damage) => {
    await sh(damage);
    await lab.succeeds(unpack(gzipSync(tar)));
    expect(await unpackedDigests()).toBe(DIGESTS);
    expect(await sh("cat /srv/used")).toBe("gzip\n");
  });
});
