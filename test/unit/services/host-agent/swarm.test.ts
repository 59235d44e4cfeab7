import { setImmediate as nextTurn } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { Swarm } from "../../../../services/host-agent/transfer/swarm.js";

const never = new AbortController().signal;
afterEach(() => vi.useRealTimers());

/** Each host fetches one layer. Gives how each got it, and the most that one host served at once. */
async function spread(count, passes = (_from, _to) => true, sends = async (_host) => undefined) {
  const swarm = new Swarm();
  const [got, serving] = [new Map(), new Map()];
  let [busiest, tries] = [0, 0];
  const fetch = (member, host) =>
    swarm
      .obtain(
        member,
        "layer",
        {
          async fromAgent() {
            await nextTurn().then(() => sends(host));
            got.set(host, "agent");
          },
          async fromPeer(peer) {
            expect(got.has(peer)).toBe(true);
            tries++;
            busiest = Math.max(busiest, serving.set(peer, (serving.get(peer) ?? 0) + 1).get(peer));
            await nextTurn();
            serving.set(peer, serving.get(peer) - 1);
            return passes(peer, host) && Boolean(got.set(host, "peer"));
          },
        },
        never,
      )
      .catch(() => swarm.leave(member));
  await Promise.all(Array.from({ length: count }, (_, host) => swarm.join(host, ["layer"])).map(fetch));
  return { hosts: got.size, fromAgent: [...got.values()].filter((way) => way === "agent").length, busiest, tries };
}

test("the agent sends a layer once, and no host serves more than two at a time", async () => {
  expect(await spread(30)).toEqual({ hosts: 30, fromAgent: 1, busiest: 2, tries: 29 });
});

test("where hosts cannot reach each other, the agent soon sends to all", async () => {
  expect(await spread(30, () => false)).toMatchObject({ hosts: 30, fromAgent: 30, tries: 2 });
});

test("one host behind a firewall does not end the sharing", async () => {
  expect(await spread(30, (_from, to) => to !== 9)).toMatchObject({ hosts: 30, fromAgent: 2 });
});

test("when the first host fails, another takes its place", async () => {
  const sends = async (host) => void (host === 0 && expect.fail());
  expect(await spread(5, undefined, sends)).toMatchObject({ hosts: 4, fromAgent: 1 });
});

test("a host that hangs holds the others up for half a minute, and a cancel ends the wait", async () => {
  vi.useFakeTimers();
  const swarm = new Swarm();
  const [slow, waiting, cancelled] = [0, 1, 2].map((host) => swarm.join(host, ["layer"]));
  const [fromAgent, cancel] = [vi.fn(() => new Promise(() => undefined)), new AbortController()];
  for (const member of [slow, waiting]) void swarm.obtain(member, "layer", { fromAgent }, never);
  const ended = swarm.obtain(cancelled, "layer", { fromAgent }, cancel.signal);
  cancel.abort();
  await expect(ended).rejects.toThrow("aborted");
  await vi.advanceTimersByTimeAsync(29_000);
  expect(fromAgent).toHaveBeenCalledTimes(1);
  await vi.advanceTimersByTimeAsync(1_000);
  expect(fromAgent).toHaveBeenCalledTimes(2);
});
