import type { Recipe } from "../contracts/types.js";

export type Document = Record<string, unknown>;

export const isDocument = (value: unknown): value is Document =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Empty if there is no map under that key. */
export const part = (document: Document, key: string): Document => (isDocument(document[key]) ? document[key] : {});

/** Empty if there is none of that kind. */
export const documentOf = ({ kubeadmDocuments }: Pick<Recipe, "kubeadmDocuments">, kind: string): Document =>
  JSON.parse(kubeadmDocuments[kind] ?? "{}");
