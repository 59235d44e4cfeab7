import type { Command } from "commander";
import type { Settings } from "../../lib/config/settings.js";
import type { GlobalFlags } from "./options.js";

/** For a command that works on a server's own files, and would mislead if it took a client's settings. */
export async function serverSettings(command: Command): Promise<Settings> {
  const { loadSettings } = await import("../../lib/config/settings.js");
  const { config, server } = command.optsWithGlobals<GlobalFlags>();
  const settings = loadSettings({ server }, config);
  if (settings.server)
    command.error(
      `this works on a server's own files, but these are a client's settings (for ${settings.server}): give the server's, as in --config credentials/control/slipway.settings.json, and no --server or SLIPWAY_SERVER`,
    );
  return settings;
}
