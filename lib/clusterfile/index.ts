export { parseAddresses } from "./addresses.js";
export { isClusterName } from "./names.js";
export { type ParsedClusterfile, parseClusterfile } from "./parse-clusterfile.js";
export { parsePlugins } from "./plugins.js";
export { formatTaint } from "./taints.js";
