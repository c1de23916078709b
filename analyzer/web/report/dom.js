// Finds and makes elements. Names from a capture only ever become text.

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Adds an element as the last child of another.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent
 * @param {Tag} tag
 */
export function addElement(parent, tag, className = "", text = "") {
  const child = parent.appendChild(document.createElement(tag));
  if (className) child.className = className;
  child.textContent = text;
  return child;
}

/** @param {string} name */
export const themeColour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
