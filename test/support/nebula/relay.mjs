// Run inside the lab: each PORT=SOCKET on the command line lets pods reach a server of the test's.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

for (const [port, path] of process.argv.slice(2).map((pair) => pair.split("="))) {
  const server = createServer((socket) => pipeline(socket, connect(path), socket, () => undefined));
  await once(server.listen(Number(port)), "listening");
}
process.stdout.write("relaying\n");
