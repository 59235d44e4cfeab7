export { renderTemplate } from "./render-template.js";
export { TemplateError } from "./template-error.js";
