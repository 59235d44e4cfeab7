export { condaHelm, DEFAULT_KUBERNETES, labImage, labTools } from "./image/lab-image.js";
export { type Lab, labDown, labExec, labRun, labStart, labStop, labUp, labWipe } from "./lab.js";
export { whyLabCannotRun } from "./requirements.js";
