// What the tests of a namespace master with a VM worker share.
import { vi } from "vitest";

export const [MASTER, VM] = [1, 2];
// Emulation makes everything on the VM about 13 times slower.
export const DEADLINE = ["--deadline", "20m"];
export const SLOW = { timeout: 45 * 60_000 };
export const patiently = (check) => vi.waitFor(check, { timeout: 10 * 60_000, interval: 3_000 });

// The master shares the machine's kernel, which kubeadm would measure.
export const MASTER_WAIVER = {
  kind: "InitConfiguration",
  nodeRegistration: { ignorePreflightErrors: ["SystemVerification"] },
};
