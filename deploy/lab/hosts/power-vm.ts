import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { EXEC_SOCKET, shareExecPort } from "./vm-exec.js";

// A VM's power supply, as a program of its own. Its arguments are QEMU's command, and it runs in the host's folder.
// QEMU exits with 0 when the VM reboots, and is then started again.
const [program = "", ...args] = process.argv.slice(2);
for (;;) {
  const qemu = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
  rmSync(EXEC_SOCKET, { force: true });
  shareExecPort(qemu.stdout, qemu.stdin).listen(EXEC_SOCKET);
  const [exitCode] = await once(qemu, "close");
  if (exitCode !== 0) process.exit(1);
}
