// Passes connections on to an sshd, but resets the first, and every third after it, in mid-handshake.
import { connect, createServer } from "node:net";

const [port, target] = process.argv.slice(2);
let count = 0;

createServer((client) => {
  const isDropped = count++ % 3 === 0;
  console.log(isDropped ? "dropped" : "passed");
  client.on("error", () => undefined);
  if (isDropped) client.once("data", () => client.resetAndDestroy());
  else client.pipe(connect(22, target).on("error", () => client.destroy())).pipe(client);
}).listen(Number(port), "127.0.0.1", () => console.log("listening"));
