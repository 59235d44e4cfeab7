import type { HostAlias } from "../contracts/generated/slipway/v1/clusterfile.js";
import { show } from "../messages.js";
import { isHostName } from "../names.js";
import { canonicalAddress } from "./addresses.js";
import type { Field } from "./field.js";

export function readAddress(field: Field): string | undefined {
  const text = field.requiredText("write an IP address");
  const address = canonicalAddress(text);
  if (text && !address)
    field.error("INVALID_ADDRESS", `${show(text)} is not an IP address`, "write one such as 192.0.2.1");
  return address;
}

export function readHostName(field: Field, { wildcard = false } = {}): string | undefined {
  const text = field.requiredText("write a host name");
  if (isHostName(wildcard ? text.replace(/^\*\./, "") : text)) return text;
  // The text is not quoted if it may be a URL with a password.
  const subject = text.includes("@") ? "" : `${show(text)} `;
  if (text)
    field.error(
      "INVALID_HOST_NAME",
      `${subject}is not a host name`,
      "write one name of letters, digits, `-` and dots, with no scheme, port or path",
    );
  return undefined;
}

export function readHostAliases(field: Field): HostAlias[] {
  return field.list().flatMap((item) => {
    const alias = item.section(["ip", "hostnames"]);
    const address = readAddress(alias.ip);
    const listed = alias.hostnames.list();
    if (listed.length === 0) alias.hostnames.missing("list the names for this address");
    const names = [...new Set(listed.flatMap((name) => readHostName(name) ?? []))];
    return address && names.length > 0 ? [{ address, names }] : [];
  });
}
