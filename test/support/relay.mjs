// Each FROM=TO on the command line is a port or a unix socket. Sockets lead out of a lab's namespace.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

const endpoint = (text) => (/^\d+$/.test(text) ? Number(text) : text);
for (const [from, to] of process.argv.slice(2).map((pair) => pair.split("=").map(endpoint))) {
  const server = createServer((socket) => pipeline(socket, connect(to), socket, () => undefined));
  await once(server.listen(from), "listening");
}
process.stdout.write("relaying\n");
