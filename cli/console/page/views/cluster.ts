import type * as v1 from "../../../../lib/contracts/types.js";
import { api, failureOf } from "../api.js";
import { type Child, h, redraw } from "../dom.js";
import { ago, bytes, counted, duration, grouped, inAddressOrder, timeOf } from "../format.js";
import { Live } from "../live.js";
import {
  aside,
  buttonIf,
  card,
  code,
  empty,
  facts,
  link,
  muted,
  nothing,
  pageHeader,
  panel,
  table,
} from "../parts/layout.js";
import { operationTable } from "../parts/operation-table.js";
import { LocalPages } from "../parts/paging.js";
import { changeTable } from "../parts/plan-review.js";
import { failureNotice, notice, problemList } from "../parts/problems.js";
import { expiry, healthOf, operationState, stateOf, status } from "../parts/status.js";
import { linkTo, type View } from "../routes.js";

type ShowState = (word: string) => Child;

/** What an earlier check saw must not look like the present, least of all a green mark on a host that is down. */
const formerState: ShowState = (word) => status("idle", `Was ${word.replaceAll("-", " ")}`);

function hostTable(hosts: v1.HostStatus[], { etcdMembers, replicas }: v1.GetClusterResponse, show: ShowState): Child {
  const etcdOf = ({ address }: v1.HostStatus): Child => {
    const member = etcdMembers.find((each) => each.address === address);
    if (!member) return undefined;
    const state = member.learner ? "learner" : member.healthy ? "healthy" : "unhealthy";
    const alarms = member.status?.alarms.join(", ");
    return [alarms ? status("bad", alarms) : show(state), member.status?.isLeader && muted(" · leader")];
  };
  return table("Hosts", hosts, ({ address }) => address, {
    Address: ({ address }) => address,
    Name: ({ name }) => name,
    Roles: ({ roles }) => roles.join(", "),
    State: ({ state }) => show(state),
    Version: ({ kubeletVersion }) => kubeletVersion,
    etcd: etcdOf,
    Registry: ({ address }) => replicas.flatMap((each) => (each.address === address ? show(each.state) : []))[0],
  });
}

const appTable = (apps: v1.InstalledApp[], show: ShowState): Child =>
  table("Apps", apps, ({ key }) => key, {
    App: ({ name, image }) => [name, aside(image)],
    Namespace: ({ namespace }) => namespace || "default",
    State: ({ state }) => show(state),
  });

/** One row stands for a certificate on all hosts, with the soonest expiry among them. */
function certificateTable(certificates: v1.Certificate[], pages: LocalPages): Child {
  const sorted = certificates.toSorted((a, b) => a.daysLeft - b.daysLeft);
  const rows = [...grouped(sorted, ({ name }) => name).values()].flatMap(([first, ...others]) =>
    first ? { ...first, others: others.length } : [],
  );
  return pages.show(rows, (shown) =>
    table("Certificates", shown, ({ name }) => name, {
      Certificate: ({ name, authority }) => [name, authority && muted(" · CA")],
      "Time left": ({ expiresAt }) => expiry(expiresAt),
      "Soonest on": ({ host, others }) => [host, others > 0 && muted(` · ${others} more`)],
    }),
  );
}

function backupList({ to, everySeconds, keep, backups }: v1.ListBackupsResponse): Child {
  if (!to) return nothing("No off-site backups are scheduled. Add ", code("spec.backups"), " to the Clusterfile.");
  return [
    nothing(`Every ${duration(everySeconds * 1000)} to `, code(to), `, keeping ${keep}.`),
    backups.length === 0
      ? nothing("The bucket has no backup yet.")
      : table("Newest backups", backups, ({ url }) => url, {
          Taken: ({ createdAt }) => ago(createdAt),
          Size: ({ sizeBytes }) => bytes(sizeBytes),
          "Read back": ({ checked }) => (checked ? status("good", "Intact") : status("warn", "Not checked")),
          Object: ({ url }) => code(url),
        }),
  ];
}

function summaryFacts({ check, lastOperation: last, lastBackupAt }: v1.ClusterSummary): Child {
  const known = check?.observedAt ? check : undefined;
  return facts([
    ["Version", known?.kubernetesVersion ?? muted("Not known")],
    ["Image", known?.image ?? muted("Not known")],
    ["Hosts ready", known?.observed ? `${known.hostsReady} of ${known.hosts}` : muted("Not known")],
    ["Last backup", lastBackupAt && ago(lastBackupAt)],
    ["Last etcd snapshot", known ? known.lastSnapshotAt && ago(known.lastSnapshotAt) : muted("Not known")],
    [
      "Last operation",
      last && [link(linkTo("operations", last.id), last.workflow), " ", stateOf(operationState(last))],
    ],
  ]);
}

function caveats({ check, stale }: v1.ClusterSummary, upkeep: v1.UpkeepAttempts[]): Child {
  const isOld = check && !check.observed && check.observedAt !== "";
  return [
    stale && check && notice("idle", "This check is out of date: it is overdue, or the cluster has changed since."),
    isOld &&
      notice(
        "warn",
        "The cluster could not be read. Its hosts, apps and certificates are as of ",
        timeOf(check.observedAt),
        ".",
      ),
    upkeep.map(({ task, count, notBefore }) =>
      notice(
        "idle",
        `The upkeep task ${task} has had ${counted(count, "attempt")}, and is not tried again before `,
        timeOf(notBefore),
        ".",
      ),
    ),
  ];
}

export const clusterView: View = ({ name: cluster, signal, may, setTitle }) => {
  const draw = (): void => check.draw();
  const [problemPages, hostPages] = [new LocalPages("problems", 10, draw), new LocalPages("hosts", 25, draw)];
  const [driftPages, certificatePages] = [new LocalPages("changes", 25, draw), new LocalPages("certificates", 6, draw)];
  const header = h("div", { class: "stack" });
  let shown: v1.ClusterSummary | undefined;
  let look: "idle" | "running" | v1.Failure = "idle";

  const drawHeader = (): void => {
    const isLooking = look === "running";
    const plan =
      may("ClusterService/Plan") &&
      h("a", { class: "button primary", href: linkTo("plan", "", { cluster }) }, "Plan a change");
    const actions = [
      h("a", { class: "button", href: linkTo("audit", "", { cluster }) }, "Audit trail"),
      buttonIf(!isLooking, isLooking ? "Checking…" : "Check now", () => void lookNow()),
      plan,
    ];
    const beside = shown && [healthOf(shown), shown.check && muted("checked ", ago(shown.check.checkedAt))];
    earlier.hidden = !shown;
    redraw(header, [
      pageHeader(cluster, { above: link(linkTo(""), "Fleet"), beside, actions: shown && actions }),
      typeof look === "object" && failureNotice("The check failed", look),
    ]);
  };
  // Only a person starts a look, since it tries even the logins that the server holds back after a refusal.
  const lookNow = async (): Promise<void> => {
    look = "running";
    drawHeader();
    look = await api.clusters.getCluster({ cluster }, signal).then(() => "idle" as const, failureOf);
    drawHeader();
    check.refresh();
  };

  const details = (found: v1.GetClusterResponse, { check: latest }: v1.ClusterSummary): Child => {
    const { problems, drift, apps, certificates } = found;
    const isWell = ({ state }: v1.HostStatus): number => Number(state === "ready");
    const hosts = found.hosts.toSorted((a, b) => isWell(a) - isWell(b) || inAddressOrder(a.address, b.address));
    const total = (latest?.errors ?? 0) + (latest?.warnings ?? 0);
    const problemCount = muted(total > problems.length ? `The first ${problems.length} of ${total}` : total);
    const problemCard = card(
      "Problems",
      problemCount,
      problems.length > 0
        ? problemPages.show(problems, problemList)
        : nothing(status("good", "The check found no problems.")),
    );
    if (!latest?.observedAt) return problemCard;
    const show = latest.observed ? stateOf : formerState;
    return [
      problemCard,
      drift.length > 0 &&
        card(
          "Drift",
          may("ClusterService/Upkeep")
            ? link(linkTo("plan", "", { cluster, change: "upkeep" }), "Plan a repair")
            : muted("What an apply would change"),
          driftPages.show(drift, changeTable),
        ),
      card(
        "Hosts",
        muted(latest.hosts),
        hostPages.show(hosts, (page) => hostTable(page, found, show)),
      ),
      h(
        "div",
        { class: "columns" },
        card("Apps", muted(apps.length), apps.length > 0 ? appTable(apps, show) : nothing("No apps are installed.")),
        card(
          "Certificates",
          muted("Soonest first"),
          certificates.length > 0 ? certificateTable(certificates, certificatePages) : nothing("None could be read."),
        ),
      ),
    ];
  };

  const check: Live<v1.GetClusterCheckResponse> = new Live({
    ...{ what: "the cluster", signal, everyMs: 5_000 },
    load: async (pending) => {
      const answer = await api.clusters.getClusterCheck({ cluster }, pending).catch((error: unknown) => {
        // The cluster may have been deleted, and its last health must not stay on the page.
        if (!pending.aborted && failureOf(error).kind !== "FAILURE_KIND_TRANSIENT") shown = undefined;
        drawHeader();
        throw error;
      });
      const [before, now] = [shown, answer.summary];
      shown = now;
      drawHeader();
      // These two lists cost the server far more than the check, so they are loaded only when they have changed.
      if (before && JSON.stringify(before.lastOperation) !== JSON.stringify(now?.lastOperation)) operations.refresh();
      if (before && before.lastBackupAt !== now?.lastBackupAt) backups.refresh();
      operations.draw();
      backups.draw();
      return answer;
    },
    render: ({ summary, status: found, upkeep }) =>
      summary && [
        summaryFacts(summary),
        caveats(summary, upkeep),
        found
          ? details(found, summary)
          : panel(
              empty("This cluster has not been checked yet", "Check now logs in to its hosts, and changes nothing."),
            ),
      ],
  });
  const backups: Live<v1.ListBackupsResponse> = new Live({
    ...{ what: "the backups", signal, render: backupList },
    load: (pending) => api.clusters.listBackups({ cluster, pageSize: 5 }, pending),
  });
  const operations: Live<v1.ListOperationsResponse> = new Live({
    ...{ what: "the operations", signal },
    load: (pending) => api.operations.listOperations({ cluster, pageSize: 5 }, pending),
    render: (answer) =>
      answer.operations.length > 0
        ? operationTable(answer.operations, { withCluster: false })
        : nothing("No operation is on record."),
  });

  const earlier = h(
    "div",
    { class: "stack" },
    card("Backups", undefined, backups.element),
    card("Operations", link(linkTo("operations", "", { cluster }), "All operations"), operations.element),
  );

  setTitle(cluster);
  drawHeader();
  return [header, check.element, earlier];
};
