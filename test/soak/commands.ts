import { expect } from "vitest";

const onEach = (lab, hosts, script) => Promise.all(hosts.map((host) => lab.onHost(host, script)));

/** Returns a check that the script prints something new on each master. */
async function expectingChange({ lab }, { masters }, script) {
  const before = await onEach(lab, masters, script);
  return async () => {
    const after = await onEach(lab, masters, script);
    expect(after.filter((printed) => before.includes(printed))).toEqual([]);
    return after;
  };
}

const maintaining =
  (...flags) =>
  ({ lab }, { number, hosts: [host] }) => ({
    args: ["maintain", "--yes", "--hosts", lab.address(host), ...flags, "--", `echo ${number} >/var/log/maintained`],
    check: async () => expect(await lab.onHost(host, "cat /var/log/maintained")).toBe(`${number}\n`),
  });

/**
 * Each prepares a round's command. `check` looks from outside at what only this command does, once it has succeeded.
 * A command that `converges` is repeated even then, since it may have left out a host that was down.
 */
export const COMMANDS = {
  apply: async (cluster, { after }) => ({
    args: ["apply", "-f", await cluster.fileOf(after), "--yes", "--allow-removal"],
    converges: true,
  }),
  async push(cluster, { number }) {
    const { args, record } = await cluster.newImage(`struck-${number}`);
    return { args, check: record, converges: true, hasNoSteps: true };
  },
  backup: (cluster) => ({
    args: ["backup", "--to", cluster.backupFile, ...cluster.passphraseFlags],
    check: () => cluster.json("backup", "verify", cluster.backupFile, ...cluster.passphraseFlags),
    hasNoSteps: true,
  }),
  async restore(cluster, { number }) {
    const { lab, backupFile, passphraseFlags } = cluster;
    const saved = cluster.acknowledged().length;
    await cluster.json("backup", "--to", backupFile, ...passphraseFlags);
    await lab.kubectl("create", "configmap", `after-backup-${number}`);
    return {
      args: ["restore", "--from", backupFile, ...passphraseFlags, "--yes"],
      onSuccess() {
        for (const name of cluster.acknowledged().slice(saved)) cluster.dropped.add(name);
      },
      check: async () => expect(await lab.kubectl("get", "configmaps")).not.toContain(`after-backup-${number} `),
    };
  },
  renew: async (cluster, { after }) => ({
    args: ["cert", "renew", "--yes"],
    check: await expectingChange(
      cluster,
      after,
      "openssl s_client -connect 127.0.0.1:6443 </dev/null | openssl x509 -noout -serial",
    ),
  }),
  async rotateKey(cluster, { after }) {
    const digests = "grep -oE 'secret\"?: *\"?[A-Za-z0-9+/=]{20,}' /etc/kubernetes/pki/slipway-encryption.yaml";
    const changed = await expectingChange(cluster, after, `${digests} | while read -r key; do sha256sum <<<$key; done`);
    return {
      args: ["security", "rotate-key", "--yes"],
      // Every master has the same key, and no other.
      check: async () => expect([...new Set(await changed())]).toEqual([expect.stringMatching(/^\w{64} {2}-\n$/)]),
    };
  },
  maintain: maintaining(),
  reboot: maintaining("--reboot"),
  defragment: () => ({ args: ["etcd", "defrag", "--yes"] }),
};
