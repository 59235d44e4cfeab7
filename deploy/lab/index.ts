export { condaHelm, DEFAULT_KUBERNETES, labImage, labTools } from "./image/lab-image.js";
export { type Lab, labDown, labExec, labRun, labStart, labStop, labUp, labWipe } from "./lab.js";
export type { Report } from "./report.js";
export { whyLabCannotRun } from "./requirements.js";
