import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fetchSources } from "../../deploy/lab/image/sources.js";
import { SLIPWAY } from "./real-lab.js";

/** kubeadm's own folder for etcd's certificates, where Slipway is most likely to take them for the node's. */
export const OWNERS_PKI = "/etc/kubernetes/pki/etcd";

export const etcdProgram = async (name) =>
  join((await fetchSources("1.34.3", () => undefined)).trixie, "usr/bin", name);

function issue(folder, name, ...extensions) {
  const options = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=${name}`;
  const files = ["-keyout", `${name}.key`, "-out", `${name}.crt`];
  const signer = ["-CA", "ca.crt", "-CAkey", "ca.key"];
  const added = ["basicConstraints=CA:FALSE", ...extensions].flatMap((each) => ["-addext", each]);
  const argv = [...options.split(" "), ...files, ...(name === "ca" ? [] : [...signer, ...added])];
  execFileSync("openssl", argv, { cwd: folder, stdio: "pipe" });
}

export const issueClient = (folder) => issue(folder, "client", "extendedKeyUsage=clientAuth");

/** Writes a .crt and a .key for `ca`, for `client`, and for `server`, which cannot act as a client. */
export function makeEtcdPki(folder, addresses) {
  mkdirSync(folder, { recursive: true });
  issue(folder, "ca");
  issue(folder, "server", "extendedKeyUsage=serverAuth", `subjectAltName=${addresses.map((each) => `IP:${each}`)}`);
  issueClient(folder);
  return folder;
}

/** Runs a real etcd as a systemd unit on these lab hosts, with client certificates and without its JSON gateway. */
export async function startOwnersEtcd(lab, numbers, folder = OWNERS_PKI) {
  const pki = makeEtcdPki(join(lab.home, "etcd-pki"), lab.addresses(...numbers));
  const urlOf = (number) => `https://${lab.address(number)}:2379`;
  const peerOf = (number) => `http://${lab.address(number)}:2380`;
  const sendProgram = (number, path, input) => {
    const argv = ["lab", "exec", `host${number}`, "--", "bash", "-c", `cat >${path} && chmod +x ${path}`];
    execFileSync(SLIPWAY[0], [SLIPWAY[1], ...argv], { env: lab.env, input });
  };
  for (const number of numbers) {
    const flags = {
      name: `member${number}`,
      "data-dir": "/var/lib/etcd",
      "listen-client-urls": urlOf(number),
      "advertise-client-urls": urlOf(number),
      "listen-peer-urls": peerOf(number),
      "initial-advertise-peer-urls": peerOf(number),
      "initial-cluster": numbers.map((each) => `member${each}=${peerOf(each)}`).join(),
      "cert-file": `${folder}/server.crt`,
      "key-file": `${folder}/server.key`,
      "trusted-ca-file": `${folder}/ca.crt`,
      "client-cert-auth": true,
      "enable-grpc-gateway": false,
    };
    const command = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const unit = `[Service]\nExecStart=/usr/local/bin/etcd ${command.join(" ")}\nRestart=always\nRestartSec=2\n[Install]\nWantedBy=multi-user.target\n`;
    const files = ["ca.crt", "server.crt", "server.key"].map((name) => [
      `${folder}/${name}`,
      readFileSync(join(pki, name)),
    ]);
    sendProgram(number, "/usr/local/bin/etcd", readFileSync(await etcdProgram("etcd")));
    const writing = [...files, ["/etc/systemd/system/etcd.service", unit]].map(
      ([path, text]) => `cat >${path} <<'END'\n${text}END`,
    );
    await lab.onHost(number, [`mkdir -p ${folder}`, ...writing, "systemctl enable --now etcd"].join("\n"));
  }
  const etcdctl = await etcdProgram("etcdctl");
  const tls = [`--cacert=${pki}/ca.crt`, `--cert=${pki}/client.crt`, `--key=${pki}/client.key`];
  const endpoints = numbers.map(urlOf);
  return {
    pki,
    endpoints,
    control: (...args) => lab.succeeds(lab.inside(etcdctl, ...tls, `--endpoints=${endpoints}`, ...args)),
  };
}
