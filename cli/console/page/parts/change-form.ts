import type { PlanRequest } from "../../../../lib/contracts/types.js";
import { api, type Given } from "../api.js";
import { type Child, h } from "../dom.js";
import { capitalised } from "../format.js";
import type { ViewContext } from "../routes.js";
import { ClusterfileFields } from "./clusterfile-fields.js";
import { field, textInput, tick } from "./layout.js";

const CHANGES = {
  apply: ["Apply a Clusterfile", "Install, scale or configure a cluster, so that it matches the file."],
  upgrade: ["Upgrade", "Move a cluster to another cluster image, a few nodes at a time."],
  upkeep: ["Repair drift", "Return to the settings on record, with no drain and no removal."],
  repair: ["Repair files", "Put back the hosts' files that were deleted or edited by hand."],
  renewCertificates: ["Renew certificates", "Renew the certificates of the control plane."],
} as const;

export type ChangeCall = keyof typeof CHANGES;

/** A request as it was planned. Its approval sends these very terms, whatever the form holds by then. */
export interface AskedChange {
  call: ChangeCall;
  title: string;
  terms: Given<NonNullable<PlanRequest[ChangeCall]>>;
  /** The digest of a plan that was reviewed elsewhere, or an empty text. */
  expectedDigest: string;
}

export const callOf = (change: ChangeCall): string => `ClusterService/${capitalised(change)}`;

/** Suggests the stored images. Any name can be typed, so the form works even if they cannot be listed. */
function imageSuggestions(signal: AbortSignal): Child {
  const list = h("datalist", { id: "images" });
  api.images.listImages({}, signal).then(
    ({ images }) =>
      list.append(
        ...images.filter(({ type }) => type !== "app-installer").map(({ name }) => h("option", { value: name })),
      ),
    () => list.remove(),
  );
  return list;
}

/** The form in which a person says what to plan. `onAsk` gets a function that reads the form and its files. */
export function changeForm(
  { query, may, signal }: ViewContext,
  onAsk: (read: () => Promise<AskedChange>) => void,
): HTMLFormElement {
  // A role that may only plan can plan an apply.
  const offered = (Object.keys(CHANGES) as ChangeCall[]).filter((call) => call === "apply" || may(callOf(call)));
  let call = offered.find((each) => each === query.get("change")) ?? "apply";
  const cluster = textInput(query.get("cluster"));
  const digest = textInput(query.get("digest"), { class: "id" });
  const image = textInput("", { required: true, list: "images", placeholder: "kubernetes:v1.34.3" });
  const allowRemoval = h("input", { type: "checkbox" });
  const file = new ClusterfileFields();
  const own = (...content: Child[]): HTMLFieldSetElement => h("fieldset", { class: "stack" }, content);
  const ownFields: Partial<Record<ChangeCall, HTMLFieldSetElement>> = {
    apply: own(
      file.content,
      tick("Allow removing hosts and apps that were added without this Clusterfile", allowRemoval),
    ),
    upgrade: own(field("Image", image), imageSuggestions(signal)),
  };
  const showOwnFields = (): void => {
    for (const [owner, fields] of Object.entries(ownFields)) fields.hidden = fields.disabled = owner !== call;
    // A Clusterfile names its cluster itself.
    cluster.required = call !== "apply";
  };
  const option = (each: ChangeCall): Child => {
    const radio = h("input", { type: "radio", name: "change", checked: each === call });
    radio.onchange = (): void => {
      call = each;
      showOwnFields();
    };
    const [title, description] = CHANGES[each];
    return h("label", {}, radio, h("span", {}, h("strong", {}, title), h("small", {}, description)));
  };
  const read = async (): Promise<AskedChange> => {
    const terms = {
      cluster: cluster.value.trim(),
      ...(call === "apply" && { clusterfile: await file.read(), allowRemoval: allowRemoval.checked }),
      ...(call === "upgrade" && { image: image.value.trim() }),
    };
    return { call, title: CHANGES[call][0], terms, expectedDigest: digest.value.trim() };
  };

  const form = h(
    "form",
    { class: "card stack change" },
    h("fieldset", {}, h("legend", {}, "What to do"), h("div", { class: "choices" }, offered.map(option))),
    h(
      "div",
      { class: "columns" },
      field("Cluster", cluster, "With a Clusterfile this is optional, and refuses a file for another cluster."),
      field("Expected digest (optional)", digest, "If a plan was reviewed elsewhere, only that plan can be approved."),
    ),
    Object.values(ownFields),
    h(
      "div",
      { class: "actions" },
      h("button", { class: "primary" }, "Show the plan"),
      h("span", { class: "muted" }, "This changes nothing."),
    ),
  );
  form.onsubmit = (event): void => {
    event.preventDefault();
    onAsk(read);
  };
  showOwnFields();
  return form;
}
