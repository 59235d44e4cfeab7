import { loadSettings } from "../../../dist/lib/config/settings.js";
import { createLogger } from "../../../dist/lib/logger.js";
import { openServiceContext } from "../../../dist/lib/service/service-context.js";

export const PHASE = "host-aliases";
export const terms = JSON.parse(process.argv[2] ?? "{}");
export const connect = (service) => openServiceContext(service, loadSettings({}), createLogger("silent"));
