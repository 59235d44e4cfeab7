import type { HostConfig } from "../contracts/types.js";
import { findIgnoringCase, show } from "../messages.js";
import type { Field } from "./field.js";

const SELINUX_SETTINGS = ["permissive", "keep"];
const SELINUX_ADVICE = "write permissive or keep";

export function readHostConfig(field: Field): HostConfig {
  const { selinux } = field.section(["selinux"], { strict: true });
  const text = selinux.text(SELINUX_ADVICE);
  const setting = findIgnoringCase(text, SELINUX_SETTINGS);
  if (text && !setting) selinux.error("INVALID_SELINUX", `cannot be ${show(text)}`, SELINUX_ADVICE);
  return { selinux: setting ?? "" };
}
