import { API_PROXY_PORT, API_SERVER_PORT } from "../../../lib/cluster/endpoints.js";
import type { RegistrySpec } from "../../../lib/contracts/types.js";

interface Backend {
  name: string;
  listenPort: number;
  addresses: string[];
  port: number;
  healthPath: string;
  tls: boolean;
}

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

function renderBackend({ name, listenPort, addresses, port, healthPath, tls }: Backend, self: string): string {
  // A host uses its own server while that is healthy, so that another master's death does not disturb it.
  const standby = (address: string): string => (addresses.includes(self) && address !== self ? " backup" : "");
  // HAProxy takes the port after the last colon, and no brackets.
  const servers = addresses.map((address) => `  server ${address} ${address}:${port}${standby(address)}`);
  // The check carries no secret, and clients verify the certificate themselves through the proxy.
  const checkOverTls = tls ? " check-ssl verify none" : "";
  return [
    `frontend ${name}`,
    `  bind 127.0.0.1:${listenPort}`,
    `  default_backend ${name}_servers`,
    "",
    `backend ${name}_servers`,
    "  balance leastconn",
    "  option allbackups",
    `  option httpchk GET ${healthPath}`,
    // An API server without anonymous access can only say 401.
    "  http-check expect rstatus ^(200|401)$",
    `  default-server check${checkOverTls} inter 2s fastinter 1s downinter 500ms rise 1 fall 3 on-marked-down shutdown-sessions`,
    ...servers,
    "",
  ].join("\n");
}

/** HAProxy's configuration for the host `self`. */
export function renderProxyConfig(
  self: string,
  masters: string[],
  registryHosts: string[],
  { port, insecure }: RegistrySpec,
): string {
  const backends: Backend[] = [
    {
      name: "api",
      listenPort: API_PROXY_PORT,
      addresses: masters,
      port: API_SERVER_PORT,
      healthPath: "/readyz",
      tls: true,
    },
    { name: "registry", listenPort: port, addresses: registryHosts, port, healthPath: "/", tls: !insecure },
  ];
  const sections = backends.filter(({ addresses }) => addresses.length > 0).map((each) => renderBackend(each, self));
  return ["global\n  maxconn 4000\n", DEFAULTS, ...sections].join("\n");
}
