import { readTlsFiles, type Settings } from "../../lib/config/settings.js";
import { transient } from "../../lib/errors.js";
import { connectApi } from "../../lib/grpc/connect-api.js";
import { type ConsoleServer, serveConsole } from "./serve-console.js";
import { type Access, notLoggedIn } from "./sessions.js";

/**
 * Serves a server's console. Each session calls the API with its own caller's token, so the console itself holds no
 * right. `apiPort` gives the port of the orchestrator's CONSOLE_API_ADDRESS, once that is bound.
 */
export function offerConsole(settings: Settings, apiPort: () => number | undefined): Promise<ConsoleServer> {
  const accessFor = (token: string): Access => {
    if (!/^[\w-]+$/.test(token)) throw notLoggedIn("that is not a token", "paste what `slipway access add` printed");
    const port = apiPort();
    if (!port) throw transient({ code: "NOT_CONNECTED", message: "the server is starting", next: "try again" });
    const api = connectApi(`127.0.0.1:${port}`, { token, ownConnection: true });
    return { api: () => api, close: () => api.close() };
  };
  const { consoleListen: address, consoleUrl: publicUrl } = settings;
  return serveConsole({ address, publicUrl, tls: readTlsFiles(settings), login: { method: "token", accessFor } });
}
