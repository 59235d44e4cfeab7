// The page is built from nodes, and never from markup, so text from hosts and files stays text.

/** A child that is left out keeps its place as a comment, so that its siblings are not rebuilt when it appears. */
export type Child = Node | string | number | false | undefined | Child[];

/** `key` identifies an element across redraws. An attribute that is false or undefined is left out. */
export type Attributes = { onclick?: (event: MouseEvent) => void } & Record<string, unknown>;

/** Spells out the characters that would hide or reorder text, since a reviewer must see all of it. */
const spelt = (text: string): string =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);

function nodesOf(child: Child): Node[] {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child instanceof Node) return [child];
  return [child === false || child === undefined ? new Comment() : new Text(spelt(String(child)))];
}

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  { onclick, style, key, ...attributes }: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  if (onclick) element.onclick = onclick;
  // The content security policy forbids the attribute, but not the property.
  if (style) element.style.cssText = String(style);
  for (const [name, value] of Object.entries({ ...attributes, "data-key": key }))
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  element.append(...nodesOf(children));
  return element;
}

const keyOf = (node: Node): string | null => (node instanceof Element ? node.getAttribute("data-key") : null);

// The reader decides whether a <details> is open, and `style` cannot be set as an attribute.
const isCopied = (attribute: string): boolean => attribute !== "open" && attribute !== "style";

function updateNode(shown: Node, wanted: Node): void {
  if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
  if (!(shown instanceof Element && wanted instanceof Element)) return;
  for (const name of shown.getAttributeNames().filter(isCopied))
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes)
    if (isCopied(name) && shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  if (shown instanceof HTMLElement && wanted instanceof HTMLElement) {
    shown.onclick = wanted.onclick;
    if (shown.style.cssText !== wanted.style.cssText) shown.style.cssText = wanted.style.cssText;
  }
  redraw(shown, [...wanted.childNodes]);
}

/** Changes only what differs, so that the focus, a selection and the scroll positions outlast a live update. */
export function redraw(parent: Element, content: Child): void {
  const wanted = nodesOf(content);
  const wantedKeys = new Set(wanted.map(keyOf));
  const keyed = new Map<string, ChildNode>();
  for (const node of [...parent.childNodes]) {
    const key = keyOf(node);
    if (key !== null && wantedKeys.has(key)) keyed.set(key, node);
    else if (key !== null) node.remove();
  }
  let cursor = parent.firstChild;
  for (const node of wanted) {
    const key = keyOf(node);
    const shown = key === null ? cursor && keyOf(cursor) === null && cursor : keyed.get(key);
    if (key !== null) keyed.delete(key);
    if (shown && shown === cursor) cursor = shown.nextSibling;
    else parent.insertBefore(shown || node, cursor);
    if (shown && shown.nodeName === node.nodeName) updateNode(shown, node);
    else if (shown) shown.replaceWith(node);
  }
  while (cursor?.nextSibling) cursor.nextSibling.remove();
  cursor?.remove();
}
