import { distributionOf } from "../../../lib/cluster/distribution.js";
import { API_NAME, API_PROXY_PORT, API_SERVER_PORT, endpointsDigest } from "../../../lib/cluster/endpoints.js";
import { sha256 } from "../../../lib/digest.js";
import { renderCode, renderScript } from "../../../lib/hosts/render-script.js";
import { INPUT, OUTPUTS } from "../../../lib/steps/inputs.js";
import { clusterEnv, type Step, type StepOutputs } from "../../../lib/steps/step.js";

/** Points the API's name at the node-local proxy or, for k0s and a cluster that began without one, at every master. */
export async function ensureApiProxy(step: Step): Promise<StepOutputs> {
  const { command, host, recipe } = step;
  const { masters } = command;
  const registryHosts = command.registryHosts.map(({ address }) => address);
  const selfFirst = masters.toSorted((a, b) => Number(b === host.address) - Number(a === host.address));
  const endpoints = endpointsDigest(masters, registryHosts, recipe.hostAliases);
  const hasProxy = recipe.hasOptionalScripts;
  const isDirect =
    !distributionOf(recipe).usesApiProxy || INPUT.apiEndpoint.read(step) === `${API_NAME}:${API_SERVER_PORT}`;
  const directLines = selfFirst.map((address) => `${address} ${API_NAME}`);
  const text = renderScript("services/host-agent/scripts/ensure-api-proxy.sh", {
    endpoints,
    ...clusterEnv(step),
    hosts_lines: hasProxy && !isDirect ? [`127.0.0.1 ${API_NAME}`] : directLines,
    direct_lines: directLines,
    direct_server: `https://${API_NAME}:${API_SERVER_PORT}`,
    proxy_config: hasProxy ? renderProxyConfig(step, registryHosts) : "",
  });
  await step.change({ title: "setting up the API endpoint", text });
  return { [OUTPUTS.endpoints]: endpoints };
}

export async function removeApiProxy(step: Step): Promise<void> {
  const text = renderCode("run_image_script_if_present uninstall-proxy.sh\nset_hosts_lines api", clusterEnv(step));
  await step.change({ title: "removing the API endpoint", text });
}

interface Backend {
  name: string;
  listenPort: number;
  addresses: string[];
  port: number;
  healthPath: string;
  tls: boolean;
  /** All connections go to one server for as long as that server is healthy. */
  sticky: boolean;
  /** The clients do not retry a refused connection, so the proxy must do so when there is only one server. */
  waitsForSoleServer: boolean;
}

// After a reload, the old HAProxy process keeps its connections but runs no health checks, so it gets a time limit.
const GLOBAL = `global
  maxconn 4000
  hard-stop-after 2m
`;

const DEFAULTS = `defaults
  mode tcp
  retries 3
  option redispatch 1
  timeout connect 1s
  timeout check 3s
  timeout client 4h
  timeout server 4h
  option tcpka
`;

/** Orders the servers differently for each host, which spreads the load. A host's own server comes first. */
function inOrderFor(self: string, addresses: string[]): string[] {
  const rank = (address: string): string => (address === self ? "" : sha256(`${self} ${address}`));
  return addresses.toSorted((a, b) => rank(a).localeCompare(rank(b)));
}

/** With only one server, a connection is retried once a second, so that it survives a restart of that server. */
function renderSoleServer({ addresses, port }: Backend): string[] {
  return ["  retries 10", ...addresses.map((address) => `  server ${address} ${address}:${port}`)];
}

function renderCheckedServers({ addresses, port, healthPath, tls, sticky }: Backend, self: string): string[] {
  // A host uses its own server while that is healthy, so that another master's death does not disturb it.
  const hasFirstChoice = sticky || addresses.includes(self);
  // HAProxy reads the port after the last colon, and does not accept brackets around an IPv6 address.
  const servers = inOrderFor(self, addresses).map(
    (address, index) => `  server ${address} ${address}:${port}${hasFirstChoice && index > 0 ? " backup" : ""}`,
  );
  // Retries go to a backup only once the first choice is marked down.
  const dropAtOnce = hasFirstChoice ? " observe layer4 error-limit 1 on-error mark-down" : "";
  // The check carries no secret, and clients verify the certificate themselves through the proxy.
  const checkOverTls = tls ? " check-ssl verify none" : "";
  return [
    // leastconn would send everything to a server that has just come back, and that may still be slow.
    "  balance roundrobin",
    ...(sticky ? [] : ["  option allbackups"]),
    `  option httpchk GET ${healthPath}`,
    // An API server without anonymous access answers the health check with 401.
    "  http-check expect rstatus ^(200|401)$",
    `  default-server check${checkOverTls} inter 2s fastinter 1s downinter 500ms rise 1 fall 3 on-marked-down shutdown-sessions${dropAtOnce}`,
    ...servers,
  ];
}

function renderBackend(backend: Backend, self: string): string {
  const { name, listenPort, addresses, waitsForSoleServer } = backend;
  return [
    `frontend ${name}`,
    `  bind 127.0.0.1:${listenPort}`,
    `  default_backend ${name}_servers`,
    "",
    `backend ${name}_servers`,
    ...(waitsForSoleServer && addresses.length === 1 ? renderSoleServer(backend) : renderCheckedServers(backend, self)),
    "",
  ].join("\n");
}

/** Renders HAProxy's configuration for the step's host. */
function renderProxyConfig(step: Step, registryHosts: string[]): string {
  const { port, insecure } = step.registry;
  const backends: Backend[] = [
    {
      name: "api",
      listenPort: API_PROXY_PORT,
      addresses: step.command.masters,
      port: API_SERVER_PORT,
      healthPath: "/readyz",
      tls: true,
      sticky: false,
      waitsForSoleServer: false,
    },
    // A pull takes several requests, and a replica that missed a push would answer only some of them.
    {
      name: "registry",
      listenPort: port,
      addresses: registryHosts,
      port,
      healthPath: "/",
      tls: !insecure,
      sticky: true,
      waitsForSoleServer: true,
    },
  ];
  const used = backends.filter(({ addresses }) => addresses.length > 0);
  return [GLOBAL, DEFAULTS, ...used.map((backend) => renderBackend(backend, step.host.address))].join("\n");
}
