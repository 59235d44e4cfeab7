import type { Msg } from "nats";

/** The asker chooses the subject, and an agent must not have anything published with this service's rights. */
export function respond(message: Msg, answer: Uint8Array): void {
  if (/^_INBOX[\w-]*\.[\w.-]+$/.test(message.reply ?? "")) message.respond(answer);
}
