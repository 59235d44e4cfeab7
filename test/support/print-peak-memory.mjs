// Loaded into the CLI, which in embedded mode holds all four services too.
process.on("exit", () => console.error(`peak memory: ${process.resourceUsage().maxRSS * 1024} bytes`));
