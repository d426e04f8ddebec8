// The images of a ranking trial, in a grid that is as large as the window allows.

import { base64ToBlob } from "../encoding.js";
import { ARROW_DIRECTIONS, getElement, createElement, setText } from "../desktop/dom.js";

/** @import { Panel, Widgets } from "../protocol" */
/** @import { Session } from "../session.js" */

const GAP_PIXELS = 12;
const indexToLetter = (/** @type {number} */ index) => String.fromCharCode(65 + index);

/** Owns the #lineup grid and the dialog that enlarges one image. */
export class Lineup {
  #grid = getElement("lineup");
  #dialog = /** @type {HTMLDialogElement} */ (getElement("enlarged"));
  /** @type {HTMLImageElement[]} */
  #images = [];
  /** @type {Widgets["ranking"] | undefined} */
  #ranking;
  #enlargedIndex = 0;
  #session;

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
    session.connection.on(
      "lineup",
      ({ picture: lineupId, images }) => session.isStopPending || this.#showImages(lineupId, images),
    );
    session.connection.on("clear", () => this.#clearImages());
    session.addEventListener("stopchange", () => session.isStopPending && this.#clearImages());
    new ResizeObserver(() => this.#layoutGrid()).observe(this.#grid);
    this.#dialog.onclick = () => this.#dialog.close();
    this.#dialog.onkeydown = ({ key }) => {
      const imageCount = this.#images.length;
      this.#enlargeImage((this.#enlargedIndex + imageCount + (ARROW_DIRECTIONS[key]?.[0] ?? 0)) % imageCount);
    };
  }

  /**
   * Shows each image's rank, from the panel's ranking widget.
   * @param {Pick<Panel, "widgets">} panel
   */
  updateRanking({ widgets }) {
    this.#ranking = widgets.find((widget) => widget.type === "ranking");
    this.#renderRanks();
  }

  #renderRanks() {
    [...this.#grid.children].forEach(({ children: [selectButton, enlargeButton] }, index) => {
      const rank = (this.#ranking?.value.indexOf(indexToLetter(index)) ?? -1) + 1;
      selectButton.ariaPressed = String(rank > 0);
      setText(/** @type {HTMLElement} */ (selectButton.querySelector(".rank")), rank ? String(rank) : "");
      enlargeButton.ariaLabel = `${this.#ranking?.enlarge ?? ""} ${indexToLetter(index)}`;
      enlargeButton.toggleAttribute("hidden", !this.#ranking);
    });
  }

  /**
   * Shows all images at once, after every one has been decoded, and then reports them as shown.
   * @param {string} lineupId
   * @param {string[]} encodedImages
   */
  async #showImages(lineupId, encodedImages) {
    this.#clearImages();
    const images = (this.#images = encodedImages.map((base64, index) =>
      createElement("img", {
        src: URL.createObjectURL(base64ToBlob(base64)),
        alt: indexToLetter(index),
        draggable: false,
      }),
    ));
    const decodeResults = await Promise.allSettled(images.map((image) => image.decode()));
    if (images !== this.#images) return;
    if (decodeResults.some(({ status }) => status === "rejected"))
      return this.#session.setError("A picture arrived damaged, and is not shown.");
    this.#grid.replaceChildren(...images.map((image, index) => this.#createCard(image, index)));
    this.#layoutGrid();
    this.#renderRanks();
    await new Promise(requestAnimationFrame);
    if (images !== this.#images) return;
    this.#session.lineupId = lineupId;
    this.#session.connection.send({ type: "shown", picture: lineupId });
  }

  /**
   * @param {HTMLImageElement} image
   * @param {number} index
   */
  #createCard(image, index) {
    const letterLabel = createElement(
      "span",
      { className: "letter", ariaHidden: "true" },
      indexToLetter(index),
    );
    const selectButton = createElement(
      "button",
      { className: "select-button" },
      image,
      letterLabel,
      createElement("span", { className: "rank" }),
    );
    selectButton.onclick = () => this.#session.sendInput("answer", indexToLetter(index));
    const enlargeButton = createElement(
      "button",
      { className: "enlarge-button", onclick: () => this.#enlargeImage(index) },
      "+",
    );
    return createElement("div", {}, selectButton, enlargeButton);
  }

  /** @param {number} index */
  #enlargeImage(index) {
    this.#enlargedIndex = index;
    const letterLabel = createElement("span", { className: "letter" }, indexToLetter(index));
    this.#dialog.replaceChildren(this.#images[index].cloneNode(), letterLabel);
    if (!this.#dialog.open) this.#dialog.showModal();
  }

  /** Chooses the column count that gives the widest images. */
  #layoutGrid() {
    const [{ clientWidth, clientHeight }, imageCount] = [this.#grid, this.#grid.childElementCount];
    if (!imageCount) return;
    const aspect = this.#images[0].naturalWidth / this.#images[0].naturalHeight;
    const computeCellSize = (/** @type {number} */ length, /** @type {number} */ cellCount) =>
      (length - GAP_PIXELS) / cellCount - GAP_PIXELS;
    const widths = this.#images.map((_, index) =>
      Math.min(
        computeCellSize(clientWidth, index + 1),
        aspect * computeCellSize(clientHeight, Math.ceil(imageCount / (index + 1))),
      ),
    );
    const width = Math.max(...widths);
    this.#grid.style.gridTemplateColumns = `repeat(${widths.indexOf(width) + 1}, ${Math.floor(width)}px)`;
  }

  #clearImages() {
    this.#images.forEach(({ src }) => URL.revokeObjectURL(src));
    [this.#images, this.#session.lineupId] = [[], null];
    this.#grid.replaceChildren();
    this.#dialog.close();
  }
}
