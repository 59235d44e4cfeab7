import type { Clusterfile } from "../../../../lib/contracts/types.js";
import { CallFailure, type Given, ownFailure } from "../api.js";
import { type Child, h } from "../dom.js";
import { button, field, textInput } from "./layout.js";

type InputKind = "variable" | "file" | "base";

const INPUTS: Record<InputKind, { add: string; name: string; example: string; value: string }> = {
  variable: { add: "Add a variable", name: "Variable", example: "SSH_PASSWORD", value: "Value" },
  file: { add: "Add a key or another file", name: "Path, as written", example: "~/.ssh/id_ed25519", value: "File" },
  base: { add: "Add a base file", name: "Path from the Clusterfile", example: "../base.yaml", value: "Base file" },
};

interface NamedInput {
  kind: InputKind;
  name: HTMLInputElement;
  value: HTMLInputElement;
}

/** Reads UTF-8, or UTF-16 with a byte-order mark, as the command line does. */
function textOf(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = (): void => resolve(String(reader.result));
    // A browser refuses to read a file that has changed since it was chosen.
    const problem = { code: "SECRET_UNREADABLE", message: `${file.name} cannot be read`, next: "choose it again" };
    reader.onerror = (): void => reject(new CallFailure(ownFailure("FAILURE_KIND_INPUT", problem)));
    reader.readAsText(file);
  });
}

const base64Of = (text: string): string =>
  btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));

/**
 * The fields for a Clusterfile and for what it names. A server opens no path and reads no variable of a file, so the
 * approver supplies them, as the command line does. They are kept nowhere but in these fields.
 */
export class ClusterfileFields {
  readonly content: Child;
  private readonly text = h("textarea", { rows: 14, required: true, spellcheck: "false", autocomplete: "off" });
  private readonly upload = h("input", { type: "file" });
  private readonly list = h("div", { class: "stack" });
  private readonly inputs = new Set<NamedInput>();

  constructor() {
    this.upload.onchange = async (): Promise<void> => {
      const [file] = this.upload.files ?? [];
      if (file) this.text.value = await textOf(file).catch(() => "");
      // Otherwise choosing the same file again, after an edit, would not read it again.
      this.upload.value = "";
    };
    const adders = Object.entries(INPUTS).map(([kind, { add }]) => button(add, () => this.add(kind as InputKind)));
    this.content = [
      field("Clusterfile", this.text),
      field("Or fill it from a file", this.upload),
      h(
        "fieldset",
        { class: "stack" },
        h("legend", {}, "What the file refers to"),
        h(
          "p",
          { class: "muted" },
          "The server reads no variable and opens no path that a Clusterfile names, so add each one here.",
        ),
        this.list,
        h("div", { class: "actions" }, adders),
      ),
    ];
  }

  async read(): Promise<Given<Clusterfile>> {
    const entriesOf = (wanted: InputKind): Promise<[string, string][]> =>
      Promise.all(
        [...this.inputs]
          .filter(({ kind }) => kind === wanted)
          .map(async ({ name, value }) => [
            name.value.trim(),
            value.files?.[0] ? await textOf(value.files[0]) : value.value,
          ]),
      );
    return {
      name: "Clusterfile",
      content: base64Of(this.text.value),
      local: {
        env: Object.fromEntries(await entriesOf("variable")),
        files: Object.fromEntries(await entriesOf("file")),
      },
      bases: (await entriesOf("base")).map(([path, text]) => ({ path, content: base64Of(text) })),
    };
  }

  private add(kind: InputKind): void {
    const labels = INPUTS[kind];
    const name = textInput("", { required: true, placeholder: labels.example });
    const value = h("input", { required: true, type: kind === "variable" ? "password" : "file", autocomplete: "off" });
    const input = { kind, name, value };
    const remove = button("Remove", () => {
      this.inputs.delete(input);
      row.remove();
      this.list.parentElement?.querySelector<HTMLElement>(":scope > .actions button")?.focus();
    });
    const row = h("div", { class: "named-input" }, field(labels.name, name), field(labels.value, value), remove);
    this.inputs.add(input);
    this.list.append(row);
    name.focus();
  }
}
