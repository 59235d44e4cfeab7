// This is a thread of the job process, since a job may never yield the main thread. It also ends a job whose service
// has died.
import { parentPort, workerData } from "node:worker_threads";
import { type JobLimits, OUT_OF_MEMORY, OUT_OF_TIME } from "./job-messages.js";

const LOOK_EVERY_MS = 50;

const limits: JobLimits = workerData;
let timer: NodeJS.Timeout | undefined;

parentPort?.on("message", (isWorking: boolean) => {
  clearInterval(timer);
  if (!isWorking) return;
  const atStart = process.cpuUsage();
  timer = setInterval(() => {
    // The limit is on processor time, so that a busy machine refuses no more jobs than an idle one.
    const { user, system } = process.cpuUsage(atStart);
    if ((user + system) / 1e6 > limits.processorSeconds) process.kill(process.pid, OUT_OF_TIME);
    if (process.memoryUsage.rss() / 2 ** 20 > limits.memoryMegabytes) process.kill(process.pid, OUT_OF_MEMORY);
  }, LOOK_EVERY_MS);
});
