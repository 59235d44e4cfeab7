import { SlipwayError } from "../../../../../lib/errors.js";
import { at, ModelCluster, masters, workers } from "./model-cluster.js";

export const USUAL = [...masters(1, 2, 3), ...workers(4, 5)];

export function installed(hosts = USUAL, registry = {}) {
  const model = new ModelCluster(registry);
  model.apply(hosts);
  return model;
}

const numberOf = (address) => address.split(".")[3] ?? "";

export const changesOf = ({ changes }) => changes.map(({ action, host }) => `${action} ${numberOf(host)}`.trim());
export const stepsOf = ({ stages }) => stages.map(({ phase, hosts }) => [phase, ...hosts.map(numberOf)].join(" "));
export const phasesOf = ({ stages }, number) =>
  stages.filter(({ hosts }) => hosts.includes(at(number))).map(({ phase }) => phase);
export const scaleDown = (number, master, more) => ({
  workflow: "scale-down",
  exact: false,
  unwanted: [{ address: at(number), master, ...more }],
});

export function verdictOf(attempt) {
  try {
    attempt();
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    return [error.kind.replace("FAILURE_KIND_", ""), ...error.problems.map(({ code }) => code)];
  }
}
