import { execFileSync } from "node:child_process";
import { createSign, randomBytes, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { sha256 } from "../../../lib/digest.js";
import { locateNatsServer } from "../../../lib/download/locate-nats-server.js";
import { send } from "../../../lib/http.js";
import { realRegistry, skopeo } from "../../support/real-registry.js";
import { writeFiles } from "../../support/write-files.js";
import { eventually, SLIPWAY, startProcess, temporaryFolder } from "../cli/slipway-process.js";
import { imageBench, ociArchive, startMirror } from "./image-bench.js";
import { addSmallImage } from "./small-image.js";

const LOGIN = { username: "ann", password: "pass: wörd" };
const CREDENTIALS = `${LOGIN.username}:${LOGIN.password}`;
const SHOP = {
  Kubefile: "FROM scratch\nCOPY data .\nCOPY $ARCH .\nAPP shop local://up.sh\nLAUNCH shop",
  "up.sh": "true",
  amd64: "a",
  arm64: "b",
  data: randomBytes(3_000_000),
};

const digestAt = async (...place) => `sha256:${sha256(await skopeo("inspect", "--raw", ...place))}`;

function certificate() {
  const [certificate, key] = ["crt", "key"].map((name) => join(temporaryFolder(), name));
  const terms = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext";
  execFileSync("openssl", [...terms.split(" "), "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key], {
    stdio: "pipe",
  });
  return { certificate, key };
}

async function listening(answer) {
  const server = createServer(answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return Object.assign(server, { url: `http://127.0.0.1:${server.address().port}` });
}

/** Lets anyone pull from public/, and gives ann all that she asks for, by password or by refresh token. */
async function tokenServer() {
  const signer = certificate();
  const { url } = await listening(async (request, response) => {
    const terms = new URLSearchParams(request.url.split("?")[1] ?? String(Buffer.concat(await request.toArray())));
    const given = terms.get("refresh_token") ?? request.headers.authorization;
    const known = ["refresh-me", `Basic ${Buffer.from(CREDENTIALS).toString("base64")}`];
    if (given && !known.includes(given)) return response.writeHead(401).end();
    const access = terms
      .getAll("scope")
      .map((scope) => scope.split(":"))
      .filter(([, name]) => given || name.startsWith("public/"))
      .map(([type, name, actions]) => ({ type, name, actions: given ? actions.split(",") : ["pull"] }));
    const x5c = [new X509Certificate(readFileSync(signer.certificate)).raw.toString("base64")];
    const exp = Math.floor(Date.now() / 1000) + 600;
    const body = [
      { typ: "JWT", alg: "ES256", x5c },
      { iss: "test", aud: terms.get("service"), exp, access },
    ].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"));
    const key = { key: readFileSync(signer.key), dsaEncoding: "ieee-p1363" };
    const token = [...body, createSign("sha256").update(body.join(".")).sign(key, "base64url")].join(".");
    response.end(JSON.stringify(request.method === "POST" ? { access_token: token } : { token }));
  });
  return { token: { realm: `${url}/token`, service: "registry", issuer: "test", rootcertbundle: signer.certificate } };
}

test("an image keeps its digest from build through save, load, push and pull, and skopeo reads it at each stage", async () => {
  const folder = writeFiles(temporaryFolder(), SHOP);
  const tls = certificate();
  const { address } = await realRegistry(LOGIN, { tls });
  const env = {
    SLIPWAY_NATS_SERVER: await locateNatsServer("", () => undefined),
    SLIPWAY_CACHE: join(folder, "cache"),
    DOCKER_CONFIG: join(folder, "docker"),
    NODE_EXTRA_CA_CERTS: tls.certificate,
  };
  const [builder, carrier, puller] = [temporaryFolder(), temporaryFolder(), temporaryFolder()];
  const image = async (home, ...args) => {
    const { child, ended } = startProcess(home, [...SLIPWAY, "image", ...args, "--json"], env);
    child.stdin.on("error", () => undefined).end(`${LOGIN.password}\r\n`);
    const { code, stdout, stderr } = await ended;
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout);
  };
  const [name, saved, copied] = [`${address}/team/shop:v1`, join(folder, "saved.tar"), join(folder, "copied.tar")];

  const built = await image(builder, "build", "-t", "shop:v1", folder);
  await image(builder, "save", "shop:v1", "-o", saved);
  expect(await digestAt(`oci-archive:${saved}`)).toBe(built.digest);
  expect(await image(carrier, "load", saved)).toEqual(built);
  await image(carrier, "login", address, "-u", LOGIN.username, "--password-stdin");
  await image(carrier, "push", "shop:v1", name);
  const saidByDocker = `--authfile=${join(env.DOCKER_CONFIG, "config.json")}`;
  expect(await digestAt("--tls-verify=false", saidByDocker, `docker://${name}`)).toBe(built.digest);
  expect(await image(puller, "pull", name)).toEqual({ ...built, name });
  await image(puller, "save", name, "--to", saved);
  await skopeo("copy", `oci-archive:${saved}`, `oci-archive:${copied}:shop:v1`);
  expect(await image(puller, "load", copied)).toEqual(built);
});

test("several platforms pass a registry with tokens; a wrong or missing login is refused and not saved", async () => {
  const { address, log } = await realRegistry(await tokenServer());
  const { attempt, build, image, env, folder } = await imageBench();
  const [open, closed] = [`${address}/public/shop:v1`, `${address}/team/shop:v1`];
  const { digest } = await build(open, SHOP, "--platform", "linux/arm64,linux/amd64");
  const denied = { exitCode: 1, code: "REGISTRY_LOGIN_REFUSED", next: expect.stringContaining(`login ${address}`) };
  expect(await attempt("push", open)).toMatchObject(denied);
  expect(await attempt("login", address, "-u", "ann", "-p", "wrong")).toMatchObject(denied);
  expect(existsSync(env.DOCKER_CONFIG)).toBe(false);

  await image("login", address, "-u", LOGIN.username, "-p", LOGIN.password);
  await image("push", open);
  await image("push", open, closed);
  const archive = `oci-archive:${join(folder, "all.tar")}:copy`;
  await skopeo("copy", "--all", "--src-tls-verify=false", `--src-creds=${CREDENTIALS}`, `docker://${closed}`, archive);
  expect(await image("load", join(folder, "all.tar"))).toMatchObject({ digest, architectures: ["amd64", "arm64"] });
  const uploads = () => new Set(log().match(/http.request.id=\S+ http.request.method=POST/g)).size;
  const before = uploads();
  await image("push", open, `${address}/public/shop:again`);
  expect([before > 0, uploads()]).toEqual([true, before]);
  const other = `${address}/public/shop@sha256:${sha256("")}`;
  expect(await attempt("push", open, other)).toMatchObject({ exitCode: 2, code: "BAD_IMAGE_NAME" });
  expect(await attempt("push", "copy")).toMatchObject({ exitCode: 2, code: "NO_REGISTRY" });

  await image("logout", address);
  await image("rm", open, "copy");
  expect(await attempt("pull", closed)).toMatchObject(denied);
  expect(await attempt("pull", `${address}/public/shop:v2`)).toMatchObject({ exitCode: 2, code: "NOT_IN_REGISTRY" });
  expect(await image("pull", `${address}/public/shop@${digest}`)).toMatchObject({ digest });
  writeFiles(env.DOCKER_CONFIG, {
    "config.json": JSON.stringify({ auths: { [address]: { auth: btoa("someone:"), identitytoken: "refresh-me" } } }),
  });
  expect(await image("pull", closed)).toMatchObject({ digest });
});

test("logins come from Docker's file and helpers, and saving one keeps the rest of the file", async () => {
  const { address } = await realRegistry(LOGIN);
  const { attempt, build, image, env, folder } = await imageBench();
  const name = `${address}/shop:v1`;
  await build(name, { Kubefile: "FROM scratch\nCOPY Kubefile ." });
  const helper = `#!/bin/sh\ncase $1 in store) cat >$0.kept ;; erase) rm $0.kept ;; get) cat $0.kept || { echo credentials not found in native keychain; exit 1; } ;; esac`;
  writeFiles(folder, { "docker-credential-own": helper, "docker-credential-odd": "#!/bin/sh\necho hunter2" });
  env.PATH = `${folder}:${process.env.PATH}`;
  const file = join(env.DOCKER_CONFIG, "config.json");
  const auth = Buffer.from(CREDENTIALS).toString("base64");
  for (const [config, code] of [
    [{ auths: { [`https://${address}/v1/`]: { auth } } }, undefined],
    [`\uFEFF${JSON.stringify({ auths: { [address]: LOGIN } })}\r\n`, undefined],
    [{ auths: { [address]: { auth: btoa("ann:hunter2") } } }, "REGISTRY_LOGIN_REFUSED"],
    [{ auths: { "127.0.0.1:1": { auth } }, credHelpers: null }, "REGISTRY_LOGIN_REFUSED"],
    [{ credsStore: "own" }, "REGISTRY_LOGIN_REFUSED"],
    [{ credsStore: "absent" }, "CREDENTIAL_HELPER_FAILED"],
    [{ credsStore: "odd" }, "CREDENTIAL_HELPER_FAILED"],
    ['{"auths": hunter2', "BAD_DOCKER_CONFIG"],
  ]) {
    writeFiles(env.DOCKER_CONFIG, { "config.json": typeof config === "string" ? config : JSON.stringify(config) });
    const result = await attempt("push", name);
    expect.soft([result.code, result.said.includes("hunter2")], JSON.stringify(config)).toEqual([code, false]);
  }

  const rest = { credsStore: "absent", credHelpers: { [address]: "own" }, psFormat: "x", auths: { other: { auth } } };
  writeFileSync(file, JSON.stringify(rest));
  await image("login", `http://${address}/`, "-u", LOGIN.username, "-p", LOGIN.password);
  expect(JSON.parse(readFileSync(file))).toEqual({ ...rest, auths: { ...rest.auths, [address]: {} } });
  expect(statSync(file).mode & 0o777).toBe(0o600);
  await image("push", name);
  await image("logout", address);
  expect(await attempt("push", name)).toMatchObject({ code: "REGISTRY_LOGIN_REFUSED" });
});

test("an unknown certificate needs --insecure, a missing base is pulled, and altered, cut-off or 0.8 images are not", async () => {
  const { address, folder } = await realRegistry({}, { tls: certificate() });
  const { attempt, build, image, fileOf, storedFiles } = await imageBench();
  const name = `${address}/shop:v1`;
  const { layers } = await build(name, SHOP);
  expect(await attempt("push", name)).toMatchObject({ code: "REGISTRY_UNTRUSTED" });
  await image("push", name, "--insecure");
  await image("rm", name);
  expect(await build("more", { Kubefile: `FROM ${name}` }, "--insecure")).toMatchObject({ layers, apps: ["shop"] });
  await image("rm", name, "more");

  const hex = layers[0].digest.slice("sha256:".length);
  const blob = join(folder, "docker/registry/v2/blobs/sha256", hex.slice(0, 2), hex, "data");
  writeFileSync(blob, randomBytes(layers[0].sizeBytes));
  expect(await attempt("pull", name, "--insecure")).toMatchObject({ exitCode: 1, code: "DIGEST_MISMATCH" });
  const { bytes } = await ociArchive([[[{ name: "a" }]]], { config: { kind: "Image" } });
  await skopeo("copy", "--dest-tls-verify=false", `oci-archive:${fileOf(bytes)}`, `docker://${address}/old:v1`);
  expect(await attempt("pull", `${address}/old:v1`, "--insecure")).toMatchObject({ code: "OLD_IMAGE_FORMAT" });

  const mirror = await startMirror();
  await addSmallImage(mirror, "top/cut:v1");
  for (const each of readdirSync(join(mirror.folder, "top/v2/cut/blobs"))) mirror.breaking.add(`v2/cut/blobs/${each}`);
  renameSync(join(mirror.folder, "top/v2"), join(mirror.folder, "v2"));
  for (const _configThenLayer of [1, 2]) {
    const { message } = await attempt("pull", `${new URL(mirror.url).host}/cut:v1`);
    expect(message).toMatch(/download from .* broke off/);
  }
  await eventually(() => expect(storedFiles()).toEqual(["store.json"]));
});

test("HTTPS goes through the proxy's tunnel, and a login does not follow a redirect to another site", async () => {
  const { address } = await realRegistry({}, { tls: certificate() });
  const { build, image, env } = await imageBench();
  const seen = [];
  const proxy = await listening((request, response) => response.end(request.headers.authorization ?? "no login"));
  proxy.on("connect", (request, socket) => {
    seen.push(request.url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(socket, connect(address.split(":")[1], "127.0.0.1"), socket, () => undefined);
  });
  Object.assign(env, { https_proxy: proxy.url, no_proxy: "", NO_PROXY: "" });
  // The registry's own loopback socket, under a spelling that is not exempt from proxies.
  const site = address.replace("127.0.0.1", "[::ffff:7f00:1]");
  await build("shop", { Kubefile: "FROM scratch\nCOPY Kubefile ." });
  await image("push", "shop", `${site}/shop`, "--insecure");
  expect(new Set(seen)).toEqual(new Set([site]));

  const first = await listening((_request, response) => response.writeHead(307, { location: proxy.url }).end());
  const answerAt = async ({ url }) => text(await send(new URL(url), { headers: { authorization: "mine" } }));
  expect([await answerAt(proxy), await answerAt(first)]).toEqual(["mine", "no login"]);
});
