// write-secrets.mjs KUBECONFIG ADDRESS...: creates a Secret each second, and prints the name of each that an API server
// has acknowledged. Secrets also show whether a rotation has kept every key that it needs.
import { readFileSync } from "node:fs";
import { request } from "node:https";
import { parse } from "yaml";

const [kubeconfig, ...addresses] = process.argv.slice(2);
const { clusters, users } = parse(readFileSync(kubeconfig, "utf8"));
const fields = { ...clusters[0].cluster, ...users[0].user };
const [ca, cert, key] = ["certificate-authority", "client-certificate", "client-key"].map((name) =>
  Buffer.from(fields[`${name}-data`], "base64"),
);

let [written, failures] = [0, 0];
setInterval(() => {
  const name = `written-${++written}`;
  const turn = failures;
  const url = `https://${addresses[turn % addresses.length]}:6443/api/v1/namespaces/ledger/secrets`;
  const moveOn = () => (failures = Math.max(failures, turn + 1));
  const options = { method: "POST", ca, cert, key, signal: AbortSignal.timeout(5_000) };
  request(url, options, (response) => {
    if (response.on("error", moveOn).resume().statusCode === 201) console.log(name);
    else moveOn();
  })
    .on("error", moveOn)
    .setHeader("Content-Type", "application/json")
    .end(JSON.stringify({ metadata: { name }, stringData: { name } }));
}, 1_000);
