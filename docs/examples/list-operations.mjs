// Lists the operations that a token may see: list-operations.mjs HOST:PORT [CA-FILE]
import { readFileSync } from "node:fs";
import { connect, everyPage } from "slipway";

const [address, caFile] = process.argv.slice(2);
const slipway = connect(address, { token: process.env.SLIPWAY_TOKEN, ca: caFile && readFileSync(caFile, "utf8") });
for (const { operations } of await everyPage((page) => slipway.operations.listOperations(page))) {
  for (const { id, cluster, workflow, state } of operations) console.log(id, cluster, workflow, state);
}
slipway.close();
