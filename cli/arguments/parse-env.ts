import { badInput } from "../../lib/errors/slipway-error.js";

/** A comma starts a new entry only before another `KEY=`, so `CertSANs=a,b` stays whole. */
export function parseEnv(values: string[] = [], flag = "--env"): Record<string, string> {
  const entries = values.flatMap((value) => value.split(/,(?=[A-Za-z_][\w.-]*=)/));
  return Object.fromEntries(
    entries.map((entry) => {
      const [, name, value = ""] = /^([^\s=\p{C}]+)=(.*)$/su.exec(entry) ?? [];
      if (name && name !== "__proto__") return [name, value];
      // Any part of it may be a secret, so it is not quoted.
      throw badInput({
        code: "INVALID_ENV",
        message: `a value of ${flag} is not KEY=VALUE`,
        next: `write ${flag} KEY=VALUE`,
      });
    }),
  );
}
