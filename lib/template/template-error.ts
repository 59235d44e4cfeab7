/** Its message names keys and functions, but never a value. */
export class TemplateError extends Error {
  override readonly name = "TemplateError";

  constructor(
    readonly line: number,
    message: string,
    readonly next: string,
  ) {
    super(message);
  }
}
