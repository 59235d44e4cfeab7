import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { packagePath } from "../../../../lib/package-path.js";
import { HOST_TOOLS } from "../../../../services/host-agent/observe/observe-host.js";
import { type ProgramCall, programCalls } from "../../../support/host-scripts.js";

const FROM_THE_IMAGE = /^(kubeadm|kubectl|k0s|containerd|ctr|crictl|docker|ip6?tables(-save|-restore)?)$/;
// Each is called only on a host that has been seen to use it.
const OF_A_FEATURE = /^(firewall-(offline-)?cmd|ufw|[gs]etenforce)$/;
const OTHER_CALLS: Record<string, string> = {
  "./igzip in extract-layer.sh": "the image brings it, and it is tried first",
  "curl in save-snapshot.sh": "preflight looks for it on masters that take snapshots",
  "curl in run-keepalived.sh": "preflight looks for it on masters that get a virtual IP",
  "curl in fetch-layer.sh": "a layer that a host cannot fetch comes over SSH",
  "openssl in fetch-layer.sh": "the same",
  "systemd-socket-activate in serve-layer.sh": "the same",
  "openssl in receive-file.sh": "it is tried first, and sha256sum stands in",
  "modprobe in init-kube.sh": "preflight has found that the module is there or that modprobe can load it",
};

const place = ({ program, file }: ProgramCall): string => `${program} in ${file.split("/").at(-1)}`;

test("scripts call only programs that preflight checks, that the image brings, or that they look for first", () => {
  const isLookedFor = ({ program, file }: ProgramCall): boolean =>
    readFileSync(packagePath(file), "utf8").includes(`command -v ${program} `);
  const unchecked = programCalls()
    .filter(({ program }) => !["bash", ...HOST_TOOLS].includes(program))
    .filter((call) => !FROM_THE_IMAGE.test(call.program) && !OF_A_FEATURE.test(call.program) && !isLookedFor(call))
    .map(place);
  expect([...new Set(unchecked)].sort()).toEqual(Object.keys(OTHER_CALLS).sort());
});

test("sync names its files with -d or -f, since uutils otherwise syncs every file system", () => {
  const bare = programCalls().filter(({ program, args }) => program === "sync" && !/^-[df]$/.test(args[0] ?? ""));
  // These two follow a call with the option, for a GNU sync that is too old for it.
  expect(bare.map(place)).toEqual(["sync in prelude.sh", "sync in prelude.sh"]);
});

test.each([
  'x=$(a | b) || { c "$(d)"; }',
  "if ! a; then b >/dev/null 2>&1 & elif [[ $x =~ (y|z) && -n $(c) ]]; then d; fi",
  'case $(a) in x | y) b ;; *) c <<<"$x" >"$(d)" ;; esac',
  "for x in y $(a); do b < <(c); done; list=(z $(d)) # e",
  "f() ( a; ); f; trap 'b' EXIT; exec c; N=1 d $((1 + (2 * 3)))",
])("the search for calls finds a, b, c and d in %s", (code) => {
  const found = programCalls([["sample", code]]).map(({ program }) => program);
  expect(found.sort()).toEqual(["a", "b", "c", "d"]);
});
