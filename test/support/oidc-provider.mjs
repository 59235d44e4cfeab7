// oidc-provider.mjs SETTINGS-FILE: runs the certified OpenID provider of that name over TLS. See oidc.ts.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import Provider from "oidc-provider";

const { issuer, certificate, key, clientIds, redirect, people } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const signingKey = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const provider = new Provider(issuer, {
  clients: clientIds.map((id) => ({ client_id: id, redirect_uris: [redirect], token_endpoint_auth_method: "none" })),
  jwks: { keys: [signingKey] },
  cookies: { keys: [randomUUID()] },
  claims: { openid: ["sub"], email: ["email", "email_verified"], groups: ["groups"] },
  // Kubernetes reads the ID token alone, and never asks the userinfo endpoint.
  conformIdTokenClaims: false,
  findAccount: (_context, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: people[sub] ?? [] }),
  }),
});
const { hostname, port } = new URL(issuer);
await once(createServer({ cert: certificate, key }, provider.callback()).listen(Number(port), hostname), "listening");
process.stdout.write("listening\n");
