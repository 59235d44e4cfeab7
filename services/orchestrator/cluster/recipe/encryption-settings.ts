import { ENCRYPTION_FLAG, encryptionFlagIn } from "../../../../lib/cluster/encryption-at-rest.js";
import { type Document, mapAt } from "../../../../lib/cluster/kubeadm-settings.js";
import { KEY_FILE, usesKeyFile } from "../../../../lib/cluster/master-keys.js";
import type { ProfileSettings, ProfileTerms } from "./with-profile.js";

/**
 * A cluster that has Slipway's keys keeps them under any profile, since its Secrets cannot be read without them. One
 * that encrypts in its own way gets none.
 */
export function encryptionSettings({ profile, running }: ProfileTerms): ProfileSettings {
  const isWanted = encryptionFlagIn(running) ? usesKeyFile(running) : profile !== "none";
  return isWanted ? { apiServer: { [ENCRYPTION_FLAG]: KEY_FILE } } : {};
}

/** Adds to what a cluster remembers the flag that it is seen to run with, as an adopted one may. */
export function withEncryptionFlag(settings: Document, flag: string): Document {
  if (!flag || encryptionFlagIn(settings)) return settings;
  const apiServer = mapAt(settings, "apiServer");
  const extraArgs = Array.isArray(apiServer.extraArgs)
    ? [...apiServer.extraArgs, { name: ENCRYPTION_FLAG, value: flag }]
    : { ...mapAt(apiServer, "extraArgs"), [ENCRYPTION_FLAG]: flag };
  return { ...settings, apiServer: { ...apiServer, extraArgs } };
}
