import { renderScript, type ScriptVariables } from "../../../lib/host-script/render-script.js";

/** A script that works on a replica's files. */
export function storeScript(file: string, variables: ScriptVariables & { rootfs: string }): string {
  return renderScript(
    ["store.sh", file].map((name) => `services/registry/scripts/${name}`),
    variables,
  );
}
