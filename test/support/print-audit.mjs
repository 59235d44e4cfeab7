// An auditor that knows nothing of Slipway but its subjects.
import { connect } from "nats";

const connection = await connect({ servers: process.argv[2], token: process.env.SLIPWAY_NATS_TOKEN });
const events = connection.subscribe("slipway.audit.>");
await connection.flush();
console.error("subscribed");
for await (const event of events) console.log(JSON.stringify({ subject: event.subject, event: event.json() }));
