export { createBaseImage, upstreamHelm } from "./upstream.js";
