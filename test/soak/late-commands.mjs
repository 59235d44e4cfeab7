// late-commands.mjs URL: overhears the commands on NATS. The input line "keep" puts aside those heard so far, and
// "deliver" publishes the latest of these again, as a network does that has held a copy back.
import { createInterface } from "node:readline";
import { connect } from "nats";

const DELIVERED_AT_MOST = 100;

const options = { servers: process.argv[2], token: process.env.SLIPWAY_NATS_TOKEN, noEcho: true };
const connection = await connect({ ...options, maxReconnectAttempts: -1 });
const heard = [];
let kept = [];
connection.subscribe("slipway.cmd.>", { callback: (_error, message) => message && heard.push(message) });
await connection.flush();
console.log("listening");
for await (const line of createInterface(process.stdin)) {
  if (line === "keep") kept = [...kept, ...heard.splice(0)].slice(-DELIVERED_AT_MOST);
  else for (const { subject, data } of kept) connection.publish(subject, data);
}
