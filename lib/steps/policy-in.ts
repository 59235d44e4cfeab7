import { type Policy, policyOf } from "../cluster/rollout-policy.js";
import { rolloutPolicyCodec } from "../contracts/codecs.js";
import { INPUTS } from "./inputs.js";
import type { Step } from "./step.js";

export async function policyIn({ context, command }: Step): Promise<Policy> {
  const reference = command.inputs[INPUTS.policy];
  return policyOf(reference ? await context.vault.get(rolloutPolicyCodec, reference) : undefined);
}
