import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { PassThrough, Readable } from "node:stream";
import { describe, expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { firstHosts } from "../../../deploy/lab/hosts/switch.js";
import { qemuCommand, renderFirstBoot } from "../../../deploy/lab/hosts/vm.js";
import { execInVm, shareExecPort } from "../../../deploy/lab/hosts/vm-exec.js";
import { labEdits } from "../../../deploy/lab/image/lab-image.js";
import { packagePath } from "../../../lib/package-path.js";

test("QEMU only emulates, and its one network is the host's tap", () => {
  const command = qemuCommand({ qemu: "/cache/qemu", system: "/cache/system" }, firstHosts(2)[1]);
  const valuesOf = (option: string) => command.filter((_, index) => command[index - 1] === option);
  expect(valuesOf("-accel")).toEqual(["tcg,thread=multi"]);
  expect(command.join(" ")).not.toMatch(/kvm/i);
  // Without this, QEMU adds user-mode networking, which reaches the machine's network.
  expect(command).toContain("-nodefaults");
  expect(valuesOf("-netdev")).toEqual(["tap,id=switch,ifname=host2,script=no,downscript=no"]);
  expect(valuesOf("-device")).toContainEqual(expect.stringContaining("mac=02:00:c6:12:00:0c"));
});

test("the first boot's script gets its variables and steps literally", () => {
  const value = "it's $(date)\nand more";
  const [settings] = renderFirstBoot({ LAB_PASSWORD: value }, ["one", "two"]).split("#!/bin/bash");
  expect(String(execFileSync("bash", ["-c", `${settings}printf '%s|' "$LAB_PASSWORD" "$@"`]))).toBe(
    `${value}|one|two|`,
  );
});

test.each([
  [true, ["conntrack"]],
  [false, ["conntrack", "evictionHard", "imageGCHighThresholdPercent", "nodeRegistration"]],
])("with forVms %s, the lab's image adds %j to kubeadm's file", (forVms, added) => {
  const text = readFileSync(packagePath("deploy/base-image/rootfs/etc/kubeadm.yml"), "utf8");
  const fieldsOf = (yaml: string) => new Set(parseAllDocuments(yaml).flatMap((each) => Object.keys(each.toJS())));
  const fields = fieldsOf(labEdits({ forVms })["etc/kubeadm.yml"](text));
  expect([...fields].filter((field) => !fieldsOf(text).has(field)).sort()).toEqual(added);
});

describe("exec over a serial port, with the test in the agent's place", () => {
  async function openPort() {
    const folder = mkdtempSync(join(tmpdir(), "slipway-exec-"));
    const [replies, requests] = [new PassThrough(), new PassThrough()];
    await once(shareExecPort(replies, requests).listen(join(folder, "socket")), "listening");
    onTestFinished(() => {
      replies.end();
      rmSync(folder, { recursive: true });
    });
    const lines = createInterface(requests)[Symbol.asyncIterator]();
    const call = (argv: string[], input = "") => {
      const [stdout, stderr] = [new PassThrough(), new PassThrough()];
      const streams = { stdin: Readable.from([Buffer.from(input)]), stdout, stderr };
      return execInVm(join(folder, "socket"), argv, streams).then(
        (code) => `${code} ${stdout.read()} ${stderr.read()}`,
      );
    };
    return { replies, call, request: async () => (await lines.next()).value };
  }
  const hex = (text: string) => Buffer.from(text).toString("hex");

  test("two calls at once each get their own output and exit code", async () => {
    const { replies, call, request } = await openPort();
    const first = call(["echo", "a b"]);
    expect(await request()).toBe(`1 run ${hex("echo\0a b\0")}`);
    const second = call(["false"]);
    await request();
    replies.write(`2 stderr ${hex("two")}\n1 stdout ${hex("one")}\n2 exit 1\n1 exit 0\n`);
    expect(await Promise.all([first, second])).toEqual(["0 one null", "1 null two"]);
  });

  test("input goes in pieces as the agent asks, and a VM that ends ends the call", async () => {
    const { replies, call, request } = await openPort();
    const running = call(["cat"], `${"a".repeat(8192)}b`);
    await request();
    for (const expected of [`1 stdin ${hex("a".repeat(8192))}`, `1 stdin ${hex("b")}`, "1 end"]) {
      replies.write("1 more\n");
      expect(await request()).toBe(expected);
    }
    replies.end();
    expect(await running).toBe("137 null null");
  });
});
