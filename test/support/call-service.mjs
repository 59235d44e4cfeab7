// call-service.mjs URL: calls it ten times a second, each time on a new connection, and prints each outcome.
import { get } from "node:http";

setInterval(() => {
  const report = (outcome) => console.log(outcome === 200 ? "ok" : `${new Date().toISOString()} ${outcome}`);
  get(process.argv[2], { agent: false, signal: AbortSignal.timeout(5_000) }, (response) =>
    report(response.resume().statusCode),
  ).on("error", (error) => report(error.message));
}, 100);
