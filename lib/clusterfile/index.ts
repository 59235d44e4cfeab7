export { parseAddresses } from "./addresses.js";
export { isClusterName } from "./names.js";
export { type ParsedClusterfile, parseClusterfile } from "./parse-clusterfile.js";
export { withHostSettings } from "./plugins/host-settings.js";
export { parsePlugins } from "./plugins/plugin-reader.js";
export { formatTaint } from "./taints.js";
