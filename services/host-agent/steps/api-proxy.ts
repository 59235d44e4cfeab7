import { API_NAME, API_SERVER_PORT, endpointsDigest } from "../../../lib/cluster/endpoints.js";
import { renderCode, renderScript } from "../../../lib/host-script/render-script.js";
import { runsK0s } from "../../../lib/runtimes/index.js";
import { clusterEnv } from "../../../lib/steps/image-env.js";
import { INPUTS, OUTPUTS } from "../../../lib/steps/phases.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import { renderProxyConfig } from "./render-proxy-config.js";

/** Points the API's name at the node-local proxy or, for k0s and a cluster that began without one, at every master. */
export async function ensureApiProxy(step: Step): Promise<StepOutputs> {
  const { command, host, recipe } = step;
  const { masters } = command;
  const registryHosts = command.registryHosts.map(({ address }) => address);
  const selfFirst = masters.toSorted((a, b) => Number(b === host.address) - Number(a === host.address));
  const endpoints = endpointsDigest(masters, registryHosts, recipe.hostAliases);
  const isDirect = runsK0s(recipe) || command.inputs[INPUTS.apiEndpoint] === `${API_NAME}:${API_SERVER_PORT}`;
  const text = renderScript("services/host-agent/scripts/ensure-api-proxy.sh", {
    endpoints,
    ...clusterEnv(step),
    hosts_lines: (recipe.hasOptionalScripts && !isDirect ? ["127.0.0.1"] : selfFirst).map(
      (address) => `${address} ${API_NAME}`,
    ),
    proxy_config: recipe.hasOptionalScripts
      ? renderProxyConfig(host.address, masters, registryHosts, step.registry)
      : "",
  });
  await step.change({ title: "setting up the API endpoint", text });
  return { [OUTPUTS.endpoints]: endpoints };
}

export async function removeApiProxy(step: Step): Promise<void> {
  const text = renderCode("run_image_script_if_present uninstall-proxy.sh\nset_hosts_lines api", clusterEnv(step));
  await step.change({ title: "removing the API endpoint", text });
}
