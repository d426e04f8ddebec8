// DOM helpers shared by all pages.

/**
 * Creates an element. String children become text nodes and are never parsed as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<NoInfer<HTMLElementTagNameMap[Tag]>>} [properties]
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/**
 * Returns the element with this id, which must exist.
 * @param {string} id
 */
export const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Sets an element's text only if it differs, so that a screen reader does not announce it again.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Creates a function that reconciles `parent`'s children with a list of items, reusing the element of each
 * key that is already present.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item) => string} getKey
 * @param {(item: Item) => { element: HTMLElement, update: (item: Item) => void }} createView
 * @returns {(items: Item[]) => void}
 */
export function createKeyedList(parent, getKey, createView) {
  /** @type {Map<string, ReturnType<typeof createView>>} */
  let views = new Map();
  return (items) => {
    const previousViews = views;
    views = new Map(items.map((item) => [getKey(item), previousViews.get(getKey(item)) ?? createView(item)]));
    for (const [key, { element }] of previousViews) if (!views.has(key)) element.remove();
    [...views.values()].forEach(({ element, update }, index) => {
      if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
      update(items[index]);
    });
  };
}

/**
 * Ignores the later clicks of a double-click if another button has moved under the pointer since the first,
 * such as the next take's Delete or a dialog's confirmation.
 */
export function ignoreRetargetedClicks() {
  /** @type {Element | null | undefined} */
  let firstButton;
  /** @param {MouseEvent} event */
  function handleClick(event) {
    const button = event.target instanceof Element ? event.target.closest("button") : null;
    if (event.detail === 1) firstButton = button;
    if (event.detail > 1 && button && button !== firstButton) event.stopPropagation();
  }
  addEventListener("click", handleClick, { capture: true });
}

/**
 * Capitalizes the first letter. Server errors start in lower case, as they are written for a terminal.
 * @param {string} text
 */
export const capitalize = (text) => text && text[0].toUpperCase() + text.slice(1);

/**
 * The [right, up] unit vector of each arrow key.
 * @type {Record<string, [number, number] | undefined>}
 */
export const ARROW_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};
