import { hostAccessCodec } from "../contracts/codecs.js";
import type { Host } from "../contracts/types.js";
import { INPUT } from "./inputs.js";
import type { Step } from "./step.js";

const SHELL_NAME = /^[A-Za-z_]\w*$/;

/** The variables that the prelude's `run_image_script` and `run_user_script` need. */
export type ImageEnv = { rootfs: string; image_env: string[]; member_addresses: string };

/** Returns the variables for the image's scripts. */
export function clusterEnv(step: Step, host: Host = step.host, hostEnv: Record<string, string> = {}): ImageEnv {
  const { recipe } = step;
  const family = host.address.includes(":") ? { HostIPFamily: "6" } : {};
  const env = { HostIP: host.address, ...family, ...recipe.env, ...hostEnv };
  // Other keys, such as etcd-dir, serve templates only.
  const exportable = Object.entries(env).filter(([name]) => SHELL_NAME.test(name));
  return {
    rootfs: recipe.rootfs,
    image_env: exportable.map(([name, value]) => `${name}=${value}`).sort(),
    member_addresses: INPUT.members.read(step).join(),
  };
}

/** Returns the variables for hooks, which also see their host's own env entries. */
export async function hookEnv(step: Step): Promise<ImageEnv> {
  const { env } = await step.context.vault.get(hostAccessCodec, step.host.accessRef);
  return clusterEnv(step, step.host, env);
}
