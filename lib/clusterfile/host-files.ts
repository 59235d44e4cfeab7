import type { HostSpec, Problem, Recipe, RootfsFile, RootfsTemplate } from "../contracts/types.js";
import { digestOf, sha256 } from "../digest.js";
import { applyConfig } from "./apply-config.js";
import { Findings, inImage } from "./report.js";
import { renderTemplate } from "./template/render-template.js";
import { TemplateError } from "./template/values.js";

export type FileHost = Pick<HostSpec, "address" | "env">;

export type FileRecipe = Pick<Recipe, "files" | "templates" | "env">;

const TEMPLATE_SUFFIX: RegExp = /(?<=[^/])\.tmpl$/;
// The digest is kept short because it is visible on the Node, and the files may hold passwords.
const DIGEST_CHARACTERS = 8;

export const isTemplate = (path: string): boolean => TEMPLATE_SUFFIX.test(path);
export const renderedName = (path: string): string => path.replace(TEMPLATE_SUFFIX, "");

export function hostEnvOf(clusterEnv: Record<string, string>, { address, env }: FileHost): Record<string, string> {
  return { HostIP: address, ...clusterEnv, ...env };
}

/** Returns an empty text after reporting a problem. */
export function renderFile(template: RootfsTemplate, env: Record<string, string>, findings: Findings): string {
  try {
    const rendered = renderTemplate(template.source, { ...env, ...template.env });
    return template.changes.reduce((text, change) => applyConfig(change, text, findings) ?? text, rendered);
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    const { line, message, next } = error;
    findings.error({ code: "INVALID_TEMPLATE", file: inImage(template.path), line, message, next });
    return "";
  }
}

const listingOf = (files: RootfsFile[]): unknown[] =>
  files.map(({ path, mode, content }) => [path, mode, sha256(content)]);

/** What a recipe writes over the unpacked image, host by host. */
export class HostFiles {
  readonly #shared: string;
  readonly #dependsOnAddress: boolean;
  readonly #digests = new Map<string, string>();

  constructor(private readonly recipe: FileRecipe) {
    this.#shared = digestOf(listingOf(recipe.files));
    // A template can reach the key without its name, but only by index or range.
    this.#dependsOnAddress = recipe.templates.some(({ source }) => /HostIP|index|range/.test(source));
  }

  filesOf(host: FileHost, findings: Findings): RootfsFile[] {
    return [...this.recipe.files, ...this.#render(host, findings)];
  }

  /**
   * Returns an empty text if there are no files. Of hosts with the same env, only the first has its problems reported.
   */
  digestOf(host: FileHost, findings: Findings): string {
    if (this.recipe.files.length + this.recipe.templates.length === 0) return "";
    const key = digestOf([this.#dependsOnAddress && host.address, host.env]);
    const digest = this.#digests.get(key) ?? digestOf([this.#shared, listingOf(this.#render(host, findings))]);
    this.#digests.set(key, digest);
    return digest.slice(0, DIGEST_CHARACTERS);
  }

  #render(host: FileHost, findings: Findings): RootfsFile[] {
    const env = hostEnvOf(this.recipe.env, host);
    return this.recipe.templates.map((template) => ({
      path: renderedName(template.path),
      mode: template.mode,
      content: Buffer.from(renderFile(template, env, findings)),
    }));
  }
}

export interface FilesDigest {
  digest: string;
  problems: Problem[];
}

/** Returns one digest for each host. */
export function digestsOfFiles(recipe: FileRecipe, hosts: FileHost[]): FilesDigest[] {
  const files = new HostFiles(recipe);
  return hosts.map((host) => {
    const findings = new Findings();
    return { digest: files.digestOf(host, findings), problems: findings.problems };
  });
}

export function renderHostFiles(recipe: FileRecipe, host: FileHost): FilesDigest & { files: RootfsFile[] } {
  const [hostFiles, findings] = [new HostFiles(recipe), new Findings()];
  const files = hostFiles.filesOf(host, findings);
  return { files, digest: hostFiles.digestOf(host, findings), problems: findings.problems };
}
