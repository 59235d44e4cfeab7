import { X509Certificate } from "node:crypto";
import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { refused } from "../../lib/errors.js";
import { isLoopback } from "../../lib/network.js";

const CONTENT_POLICY: string[] = [
  "default-src 'none'",
  ...["script-src", "style-src", "img-src", "connect-src"].map((source) => `${source} 'self'`),
  ...["base-uri", "form-action", "frame-ancestors"].map((directive) => `${directive} 'none'`),
  // With no trusted type allowed, the browser refuses to parse any string as markup.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

/** Every answer has these headers. None of them allows another origin anything. */
export const SECURITY_HEADERS: OutgoingHttpHeaders = {
  "content-security-policy": CONTENT_POLICY.join("; "),
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  // Under `no-referrer`, a browser may send its own requests with the origin `null`.
  "referrer-policy": "same-origin",
  "cache-control": "no-store",
};

const parseOrigin = (text: string): URL | undefined => (URL.canParse(text) ? new URL(text) : undefined);

/** The names by which a browser may address the console. */
export class OwnNames {
  private readonly certificate: X509Certificate | undefined;
  private readonly proxy: URL | undefined;

  /** `certificate` is the console's own, in PEM. `publicUrl` is the origin of a proxy in front of it. */
  constructor(certificate: string | undefined, publicUrl: string | undefined) {
    this.certificate = certificate ? new X509Certificate(certificate) : undefined;
    this.proxy = parseOrigin(publicUrl ?? "");
  }

  /**
   * Another site can make its own name resolve to this address, and its page then counts as the console's origin. Its
   * requests still carry that name. The port is not compared, since a forwarded port has another number.
   */
  checkHost(request: IncomingMessage): void {
    const name = this.addressedOrigin(request)?.hostname.replace(/^\[|\]$/g, "");
    const { certificate, proxy } = this;
    const isCertified = name && (isIP(name) ? certificate?.checkIP(name) : certificate?.checkHost(name));
    if (name && (isLoopback(name) || isCertified || name === proxy?.hostname)) return;
    throw refused({
      code: "FOREIGN_REQUEST",
      message: "the console is not served under this name",
      next: "use a name in the server's certificate, or give the server this one with --console-url",
    });
  }

  /** Browsers say which page makes a POST request, and no page can change what they say. */
  checkOrigin(request: IncomingMessage): void {
    const { origin, "sec-fetch-site": site = "same-origin" } = request.headers;
    const own = [this.addressedOrigin(request)?.origin, this.proxy?.origin];
    if (origin && own.includes(origin) && site === "same-origin") return;
    throw refused({
      code: "FOREIGN_REQUEST",
      message: "the request does not come from the console's own page",
      next: "behind a proxy, give the server its address with --console-url; a program should use the gRPC API",
    });
  }

  private addressedOrigin({ headers: { host = "" } }: IncomingMessage): URL | undefined {
    return /^[\w.:[\]-]+$/.test(host) ? parseOrigin(`${this.certificate ? "https" : "http"}://${host}`) : undefined;
  }
}
