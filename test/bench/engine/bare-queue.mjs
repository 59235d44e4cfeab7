// Publishes `messages` to a work queue, and takes and acknowledges them, as fast as the client library goes.
import { connect, terms } from "./context.mjs";

const IN_FLIGHT = 256;
const { jetStream, manager } = (await connect("bare")).bus;
await manager.streams.add({ name: "BARE", subjects: ["bare"], retention: "workqueue" });
await manager.consumers.add("BARE", { durable_name: "bare", ack_policy: "explicit", max_ack_pending: -1 });

const began = performance.now();
let unsent = terms.messages;
const payload = Buffer.alloc(200);
const sending = Array.from({ length: IN_FLIGHT }, async () => {
  while (unsent-- > 0) await jetStream.publish("bare", payload);
});
let taken = 0;
for await (const message of await (await jetStream.consumers.get("BARE", "bare")).consume({
  max_messages: IN_FLIGHT,
})) {
  if (++taken < terms.messages) message.ack();
  else if (await message.ackAck({ timeout: 600_000 })) break;
}
await Promise.all(sending);
console.log(JSON.stringify({ seconds: (performance.now() - began) / 1000 }));
process.exit();
