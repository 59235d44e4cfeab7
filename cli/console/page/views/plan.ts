import type { Failure, PlanSummary } from "../../../../lib/contracts/types.js";
import { api, failureOf } from "../api.js";
import { type Child, h, redraw } from "../dom.js";
import { type AskedChange, callOf, changeForm } from "../parts/change-form.js";
import { button, buttonIf, code, empty, loading, muted, pageHeader, panel } from "../parts/layout.js";
import { planReview } from "../parts/plan-review.js";
import { failureNotice, notice } from "../parts/problems.js";
import { status } from "../parts/status.js";
import { linkTo, type View } from "../routes.js";

interface Proposal {
  asked: AskedChange;
  plan: PlanSummary;
  /** Approving twice, as after a lost answer, then starts one operation. */
  requestId: string;
  isStarting?: boolean;
  refusal?: Failure | undefined;
}

export const planView: View = (context) => {
  const { caller, may, signal, setTitle } = context;
  setTitle("Plan a change");
  if (!may("ClusterService/Plan")) {
    const advice = `You have the role ${caller.role}. Ask an administrator of this Slipway for wider access.`;
    return [pageHeader("Plan a change"), panel(empty("You may not plan or approve changes", advice))];
  }
  const top = h("div", { class: "stack", tabindex: -1 });
  const show = (content: Child, { withForm } = { withForm: false }): void => {
    top.replaceChildren();
    redraw(top, content);
    form.hidden = !withForm;
    top.focus({ preventScroll: true });
    scrollTo(0, 0);
  };
  const edit = (failure?: Failure): void =>
    show([pageHeader("Plan a change"), failure && failureNotice("There is no plan", failure)], { withForm: true });

  const propose = async (read: () => Promise<AskedChange>): Promise<void> => {
    show([pageHeader("Plan a change"), panel(loading("the plan, for which Slipway inspects the hosts"))]);
    try {
      const asked = await read();
      const { plan } = await api.clusters.plan({ [asked.call]: asked.terms }, signal);
      if (plan) show(review({ asked, plan, requestId: crypto.randomUUID() }));
    } catch (error) {
      if (!signal.aborted) edit(failureOf(error));
    }
  };

  const approve = async (proposal: Proposal): Promise<void> => {
    const { asked, plan, requestId } = proposal;
    redraw(top, review({ ...proposal, isStarting: true, refusal: undefined }));
    try {
      const { operation } = await api.clusters[asked.call]({ ...asked.terms, requestId, planDigest: plan.digest });
      if (operation && !signal.aborted) location.hash = linkTo("operations", operation.id);
    } catch (error) {
      if (!signal.aborted) show(review({ ...proposal, refusal: failureOf(error) }));
    }
  };

  /** Says why this plan cannot be approved here, if it cannot. */
  const obstacleTo = ({ asked, plan, refusal }: Proposal): string | undefined => {
    if (!may(callOf(asked.call)) || !plan.digest)
      return `The role ${caller.role} may read this plan, but not approve it.`;
    if (asked.expectedDigest && asked.expectedDigest !== plan.digest) return "This is not the plan that you expect.";
    return refusal?.problems.some((each) => each.code === "PLAN_CHANGED") ? "This plan is out of date." : undefined;
  };

  const approval = (proposal: Proposal): Child => {
    const { asked, plan, isStarting } = proposal;
    const obstacle = obstacleTo(proposal);
    const digest = [
      muted("Digest "),
      code(plan.digest),
      asked.expectedDigest === plan.digest && status("good", "As expected"),
    ];
    const explanation = obstacle ?? `If the plan has changed by then, nothing is done. It runs as ${caller.name}.`;
    const label = isStarting ? "Starting…" : "Approve and run";
    return h(
      "div",
      { class: "approval" },
      h("div", {}, plan.digest !== "" && h("p", { class: "digest" }, digest), h("p", { class: "muted" }, explanation)),
      !obstacle && buttonIf(!isStarting, label, () => void approve(proposal), { class: "primary" }),
    );
  };

  const review = (proposal: Proposal): Child => {
    const { asked, plan, refusal } = proposal;
    const isEmpty = plan.changes.length + plan.steps.length + plan.differences.length === 0;
    const isUnexpected = asked.expectedDigest !== "" && plan.digest !== "" && asked.expectedDigest !== plan.digest;
    const actions = [button("Edit", () => edit()), button("Plan again", () => void propose(async () => asked))];
    // Without an answer, the server may still have started the operation.
    const isUncertain = refusal?.kind === "FAILURE_KIND_TRANSIENT";
    return [
      pageHeader(`Plan for ${plan.cluster}`, { above: asked.title, beside: muted(plan.image), actions }),
      refusal &&
        failureNotice(
          isUncertain ? "The operation may not have started. Approving again is safe" : "The operation has not started",
          refusal,
        ),
      isUnexpected &&
        notice(
          "bad",
          "The plan's digest is not the expected ",
          code(asked.expectedDigest),
          ". The cluster, the file or a secret differs from what was reviewed.",
        ),
      isEmpty && panel(empty("Nothing to do", `The cluster ${plan.cluster} needs no change.`)),
      planReview(plan),
      !isEmpty && approval(proposal),
    ];
  };

  const form = changeForm(context, (read) => void propose(read));
  redraw(top, pageHeader("Plan a change"));
  return [top, form];
};
