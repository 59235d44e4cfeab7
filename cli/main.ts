#!/usr/bin/env node
import { Output } from "./output/output.js";
import { runProgram } from "./program.js";

const args: string[] = process.argv.slice(2);
// --json is detected before the arguments are parsed, since a usage error must be printed as JSON too.
const ownArgs: string[] = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
const output: Output = new Output(ownArgs.includes("--json"));

await runProgram(args, output).catch((error: unknown) => output.fail(error));
await output.exit();
