import { rolloutPolicyCodec } from "../contracts/codecs.js";
import { type Policy, policyOf } from "../rollout/policy.js";
import { INPUTS } from "./phases.js";
import type { Step } from "./step.js";

export async function policyIn({ context, command }: Step): Promise<Policy> {
  const reference = command.inputs[INPUTS.policy];
  return policyOf(reference ? await context.vault.get(rolloutPolicyCodec, reference) : undefined);
}
