// What each round does follows from the seed alone, so that a run can begin at any round.
import { seeded } from "../support/seeded.js";
import { FAULTS } from "./faults.js";

export const HOSTS = [1, 2, 3, 4, 5];
export const [OLDER, NEWER] = ["1.33.4", "1.34.3"];

/** What the Clusterfile says. The numbers are revisions: each change of that kind raises its own. */
const FIRST_WISH = { masters: [1, 2], workers: [3], kubernetes: OLDER, image: 1, hostConfig: 1, flag: 1, app: 1 };

export const membersOf = ({ masters, workers }) => [...masters, ...workers];
const spareOf = (wish) => HOSTS.filter((host) => !membersOf(wish).includes(host));

const adding = (role, most) => (wish, random) => {
  if (wish[role].length >= most) return undefined;
  const host = random.pick(spareOf(wish));
  return { change: { [role]: [...wish[role], host] }, hosts: [host] };
};
const removing = (role) => (wish, random) => {
  if (wish[role].length === 1) return undefined;
  const host = random.pick(wish[role]);
  return { change: { [role]: wish[role].filter((each) => each !== host) }, hosts: [host] };
};
const raising =
  (revision, hostsOf = membersOf, more = {}) =>
  (wish) => ({ change: { [revision]: wish[revision] + 1, ...more }, hosts: hostsOf(wish) });
const mastersOf = ({ masters }) => masters;
const onMasters = (command) => (wish) => ({ command, hosts: wish.masters });
const maintaining = (command) => (wish, random) => ({ command, hosts: [random.pick(membersOf(wish))] });

/** Each gives the hosts that it works on, and a `change` to apply or a `command`, or nothing if it cannot be done now. */
const OPERATIONS = {
  "add a master": adding("masters", 3),
  "remove a master": removing("masters"),
  "add a worker": adding("workers", 2),
  "remove a worker": removing("workers"),
  "change hostConfig": raising("hostConfig"),
  "change the API server's flag": raising("flag", mastersOf),
  "change the app": (wish) => ({ ...raising("app", mastersOf)(wish), isBrief: true }),
  upgrade: raising("image", membersOf, { kubernetes: NEWER }),
  "push an image": onMasters("push"),
  "back up": onMasters("backup"),
  restore: onMasters("restore"),
  "renew the certificates": onMasters("renew"),
  "rotate the encryption key": onMasters("rotateKey"),
  "maintain a host": maintaining("maintain"),
  "maintain and reboot a host": maintaining("reboot"),
  "defragment etcd": onMasters("defragment"),
};
// Scaling is the most common operation and has the most steps, so it is drawn twice as often.
const DRAWN = Object.keys(OPERATIONS).flatMap((name) => (/^(add|remove) /.test(name) ? [name, name] : name));

function drawFaults(random, hosts, members) {
  const first = { name: random.pick(Object.keys(FAULTS)), host: random.pick(hosts) };
  if (random.below(3) > 0) return [first];
  // Two faults of one host or one service would hide each other.
  const overlaps = (...hits) =>
    hits.includes("every service") ? !hits.includes("host") : hits[0] === hits[1] && hits[0] !== "host";
  const apart = Object.keys(FAULTS).filter((name) => !overlaps(FAULTS[name].hits, FAULTS[first.name].hits));
  return [first, { name: random.pick(apart), host: random.pick(members.filter((host) => host !== first.host)) }];
}

export function* rounds() {
  for (let [number, before] = [1, FIRST_WISH]; ; number++) {
    const random = seeded(`round ${number}`);
    let [name, operation] = [];
    while (!operation) {
      name = random.pick(DRAWN);
      operation = OPERATIONS[name](before, random);
    }
    const { change, hosts, command = "apply", isBrief = false } = operation;
    const after = { ...before, ...change };
    const faults = drawFaults(random, hosts, membersOf(before));
    yield { number, name, command, isBrief, hosts, before, after, faults, random };
    before = after;
  }
}
