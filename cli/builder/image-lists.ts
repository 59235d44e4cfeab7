import { parse } from "yaml";
import { badInput } from "../../lib/errors/slipway-error.js";
import { registryOf } from "../../lib/oci/docker-logins.js";
import type { Login } from "../../lib/oci/registry-client.js";

/** A container image, and where it is named. */
export interface Mention {
  name: string;
  file: string;
  line: number;
  /** It stands in a list of images, so it is meant as one. */
  isListed?: boolean;
}

export function listedImages(text: string, file: string): Mention[] {
  const lines = text.split(/\r\n?|\n/).map((line) => line.replace(/#.*/, "").trim());
  return lines.flatMap((name, index) => (name ? { name, file, line: index + 1, isListed: true } : []));
}

/** sealer's YAML list of registries, each with a login and images. */
export function listedWithLogins(text: string, file: string): { images: Mention[]; logins: Map<string, Login> } {
  const groups = ((): Record<string, unknown>[] | undefined => {
    try {
      return parse(text, { schema: "failsafe", logLevel: "error" });
    } catch {
      // The parser's message would quote a password.
      return undefined;
    }
  })();
  const isSound = (group: Record<string, unknown>): boolean =>
    ["registry", "username", "password"].every((key) => typeof group?.[key] === "string") &&
    Array.isArray(group.images);
  if (!Array.isArray(groups) || !groups.every(isSound)) {
    const next = "write a YAML list whose entries have registry, username, password and images";
    throw badInput({ code: "INVALID_IMAGE_LIST", file, message: "it is not a list of registries with logins", next });
  }
  const images = groups.flatMap((group) => group.images as unknown[]);
  const logins = groups.map(({ registry, username, password }): [string, Login] => [
    registryOf(String(registry)),
    { username: String(username), password: String(password) },
  ]);
  return {
    images: images.map((name) => ({ name: String(name), file, line: 0, isListed: true })),
    logins: new Map(logins),
  };
}
