import type * as v1 from "../../../lib/contracts/types.js";

interface Services {
  ClusterService: v1.ClusterService;
  OperationService: v1.OperationService;
  ImageService: v1.ImageService;
}

/** A request may leave out any field. JSON carries bytes in base64. */
export type Given<T> = T extends Uint8Array
  ? string
  : T extends (infer Item)[]
    ? Given<Item>[]
    : T extends object
      ? { [Field in keyof T]?: Given<T[Field]> }
      : T;

type Client<Service> = {
  [Call in keyof Service]: Service[Call] extends (request: infer Request, signal?: AbortSignal) => Promise<infer Answer>
    ? (request: Given<Request>, signal?: AbortSignal) => Promise<Answer>
    : never;
};

export class CallFailure extends Error {
  constructor(readonly failure: v1.Failure) {
    super(failure.problems[0]?.message);
  }
}

/** A failure that the page finds itself. */
export function ownFailure(kind: v1.FailureKind, fields: Pick<v1.Problem, "code" | "message" | "next">): v1.Failure {
  return { kind, problems: [{ ...fields, file: "", line: 0, host: "", phase: "", output: "", check: "" }] };
}

/** Any other error is the browser's own, for a server that does not answer. */
export function failureOf(error: unknown): v1.Failure {
  if (error instanceof CallFailure) return error.failure;
  const [message, next] = ["the console's server does not answer", "check that Slipway is still running"];
  return ownFailure("FAILURE_KIND_TRANSIENT", { code: "SERVER_UNREACHABLE", message, next });
}

const SESSION_KEY = "slipway-session";
// The Date header has whole seconds, so a smaller difference means nothing.
const CLOCKS_AGREE_MS = 3_000;
let clockOffsetMs = 0;

/** Ages are measured by the server's clock, since the browser's may be wrong. */
export const serverNow = (): number => Date.now() + clockOffsetMs;

export const hasSession = (): boolean => localStorage.getItem(SESSION_KEY) !== null;

/** Dispatches `ended`, with the reason as its detail, when the server no longer accepts the session. */
export const sessionEvents: EventTarget = new EventTarget();

function raise(failure: v1.Failure, key: string | null): never {
  const [first] = failure.problems;
  // Another tab may have logged in again meanwhile.
  if (first?.code === "UNAUTHENTICATED" && key && [key, null].includes(localStorage.getItem(SESSION_KEY))) {
    localStorage.removeItem(SESSION_KEY);
    sessionEvents.dispatchEvent(new CustomEvent("ended", { detail: first.message }));
  }
  throw new CallFailure(failure);
}

async function post(path: string, body: object, key: string | null, signal?: AbortSignal): Promise<Response> {
  const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal });
  const offsetMs = Date.parse(response.headers.get("date") ?? "") - Date.now();
  clockOffsetMs = Math.abs(offsetMs) > CLOCKS_AGREE_MS ? offsetMs : 0;
  if (response.ok) return response;
  const failure = (await response.json()) as Partial<v1.Failure>;
  if (!failure.problems) throw new Error("the answer is a proxy's");
  return raise(failure as v1.Failure, key);
}

export async function loginMethod(): Promise<"token" | "link"> {
  return (await (await fetch("/login")).json()).method;
}

export async function logIn(secret: string): Promise<void> {
  localStorage.setItem(SESSION_KEY, (await (await post("/login", { secret }, null)).json()).key);
}

export async function logOut(): Promise<void> {
  const key = localStorage.getItem(SESSION_KEY);
  await post("/logout", {}, key).finally(() => localStorage.removeItem(SESSION_KEY));
}

/** Calls `listener` when another tab logs in or out, since all tabs share one session. */
export function onSessionChange(listener: () => void): void {
  addEventListener("storage", ({ key }) => (key === SESSION_KEY || key === null) && listener());
}

function clientOf<Name extends keyof Services>(service: Name): Client<Services[Name]> {
  const callOf = (name: string) => async (request: object, signal?: AbortSignal) => {
    const path = `/api/${service}/${name.replace(/^./, (first) => first.toUpperCase())}`;
    return (await post(path, request, localStorage.getItem(SESSION_KEY), signal)).json();
  };
  return new Proxy({}, { get: (_, name) => callOf(String(name)) }) as Client<Services[Name]>;
}

/** The gRPC API's own calls, which the console's server relays. */
export const api = {
  clusters: clientOf("ClusterService"),
  operations: clientOf("OperationService"),
  images: clientOf("ImageService"),
};

type StreamLine = { message?: v1.WatchOperationResponse; failure?: v1.Failure; ended?: true };

/** The server writes a line every 15 s, so a stream that is silent for this long has lost its connection. */
const SILENCE_AT_MOST_MS = 60_000;

/** Throws if the stream breaks off before its end. */
export async function* watchOperation(
  request: v1.WatchOperationRequest,
  signal: AbortSignal,
): AsyncGenerator<v1.WatchOperationResponse> {
  const [key, silence] = [localStorage.getItem(SESSION_KEY), new AbortController()];
  const inTime = <T>(answer: Promise<T>): Promise<T> => {
    const timer = setTimeout(() => silence.abort(), SILENCE_AT_MOST_MS);
    return answer.finally(() => clearTimeout(timer));
  };
  const path = "/api/OperationService/WatchOperation";
  const { body } = await inTime(post(path, request, key, AbortSignal.any([signal, silence.signal])));
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (reader) {
    const { value } = await inTime(reader.read());
    if (value === undefined) break;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const { message, failure, ended } of lines.filter(Boolean).map((line): StreamLine => JSON.parse(line))) {
      if (failure) raise(failure, key);
      if (ended) return;
      if (message) yield message;
    }
  }
  throw new Error("the stream broke off");
}
