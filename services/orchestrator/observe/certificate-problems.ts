import type { Certificate, Problem } from "../../../lib/contracts/types.js";
import { problem } from "../../../lib/errors.js";
import { certificatesOf, type Observed } from "./observed.js";

function describe(certificates: Certificate[]): Problem[] {
  const [first] = certificates.toSorted((a, b) => a.expiresAt.localeCompare(b.expiresAt));
  if (!first) return [];
  const { host, name, daysLeft, expiresAt, authority } = first;
  const others = certificates.length > 1 ? `, and ${certificates.length - 1} more are due` : "";
  return [
    problem({
      code: daysLeft < 0 ? "CERTIFICATE_EXPIRED" : "CERTIFICATE_EXPIRING",
      host,
      message: `the certificate ${name} ${daysLeft < 0 ? "expired" : "expires"} at ${expiresAt}${others}`,
      next: authority ? "Slipway cannot replace a CA; move the workload to a new cluster" : "run `slipway cert renew`",
    }),
  ];
}

/** One for each host whose certificates have fewer days left than this, and one more if a CA is among them. */
export function certificateProblems({ hosts }: Observed, days: number): Problem[] {
  return [...hosts.values()].flatMap((host) => {
    const due = certificatesOf(host).filter(({ daysLeft }) => daysLeft < days);
    return [
      ...describe(due.filter(({ authority }) => !authority)),
      ...describe(due.filter(({ authority }) => authority)),
    ];
  });
}
