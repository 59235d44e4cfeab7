// oidc-login.mjs SETTINGS-FILE USER CLIENT-ID: logs in as a browser would, by the code flow with PKCE, and prints the ID token.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:https";
import { text } from "node:stream/consumers";

const [file, login, client_id] = process.argv.slice(2);
const { issuer, ca, redirect: redirect_uri } = JSON.parse(readFileSync(file, "utf8"));
const cookies = new Map();

async function send(url, form) {
  const headers = { cookie: [...cookies.values()].join("; "), "content-type": "application/x-www-form-urlencoded" };
  const outgoing = request(url, { ca, headers, method: form ? "POST" : "GET", agent: false });
  const [answer] = await once(outgoing.end(form && String(new URLSearchParams(form))), "response");
  for (const cookie of answer.headers["set-cookie"] ?? []) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
  const body = await text(answer);
  if (answer.statusCode >= 400) throw new Error(`${url} answered ${answer.statusCode}: ${body}`);
  return { body, next: answer.headers.location && new URL(answer.headers.location, url) };
}

const discovery = JSON.parse((await send(`${issuer}/.well-known/openid-configuration`)).body);
const code_verifier = randomBytes(32).toString("base64url");
const query = new URLSearchParams({
  ...{ client_id, redirect_uri, response_type: "code", scope: "openid email groups", code_challenge_method: "S256" },
  code_challenge: createHash("sha256").update(code_verifier).digest("base64url"),
});
let url = new URL(`${discovery.authorization_endpoint}?${query}`);
while (url.origin === issuer) {
  const { body, next } = await send(url);
  // A page is the login form or the consent form.
  url = next ?? (await send(url, { prompt: /name="prompt" value="(\w+)"/.exec(body)[1], login, password: "any" })).next;
}
const grant = { grant_type: "authorization_code", code: url.searchParams.get("code"), client_id, redirect_uri };
process.stdout.write(JSON.parse((await send(discovery.token_endpoint, { ...grant, code_verifier })).body).id_token);
