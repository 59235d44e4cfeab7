// Prints audit events as they happen: follow-audit.mjs AUDITOR-FOLDER
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "nats";

const read = (name) => readFileSync(join(process.argv[2], name), "utf8");
const { natsUrl, natsUser: user, natsPassword: pass } = JSON.parse(read("slipway.settings.json"));
const servers = natsUrl.split(",");
// Without `host`, the client cannot check the certificate of a server that is given by its address.
const connection = await connect({
  servers,
  user,
  pass,
  tls: { ca: read("ca.crt"), host: new URL(servers[0]).hostname },
});
const events = connection.subscribe("slipway.audit.>");
await connection.flush();
console.error("subscribed");
for await (const event of events) console.log(event.string());
