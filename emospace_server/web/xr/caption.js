// A text caption in VR, for what the server cannot draw: connection state, errors, typed text and the
// recording prompt.

import { WorldQuad } from "./world-quad.js";

const PIXELS_PER_DEGREE = 24; // matches the server's panels
const [MAX_TEXT_WIDTH, LINE_HEIGHT, MARGIN] = [1100, 42, 24]; // pixels
const FONT = "500 28px Inter, system-ui, sans-serif";
// Degrees. The bottom edge is low in the image, but above the panel and visible when looking straight ahead.
const BOTTOM_PITCH = -23.5;
const DISTANCE = 1.3; // meters
const MAX_YAW_OFFSET = 30; // degrees; once the head has turned further, the caption moves in front of it

/** A `WorldQuad` whose image is rasterized again whenever its text changes. */
export class Caption {
  #quad;
  #yaw = 0;

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.#quad = new WorldQuad(gl);
  }

  /**
   * Returns the sprites that display `text`, or none if it is empty.
   * @param {string} text
   * @param {number} headYaw degrees, rightward
   */
  getSprites(text, headYaw) {
    if (!text) this.#quad.clear();
    else if (text !== this.#quad.id) {
      const image = rasterizeText(text);
      const [width, height] = [image.width, image.height].map((side) => side / PIXELS_PER_DEGREE);
      const placement = { width, height, yaw: 0, pitch: BOTTOM_PITCH + height / 2, distance: DISTANCE };
      this.#quad.show(text, { image, hits: [], ...placement });
    }
    const yawOffset = Math.abs(((headYaw - this.#yaw + 540) % 360) - 180);
    if (!text || yawOffset > MAX_YAW_OFFSET) this.#yaw = Math.abs(headYaw) > MAX_YAW_OFFSET ? headYaw : 0;
    this.#quad.setYaw(this.#yaw);
    return this.#quad.getSprites();
  }
}

/**
 * Splits `text` at spaces into lines of at most MAX_TEXT_WIDTH.
 * @param {OffscreenCanvasRenderingContext2D} context2d
 * @param {string} text
 */
function wrapText(context2d, text) {
  /** @type {string[]} */
  const lines = [];
  for (const word of text.split(" ")) {
    const extendedLine = `${lines.at(-1)} ${word}`;
    if (lines.length && context2d.measureText(extendedLine).width <= MAX_TEXT_WIDTH)
      lines[lines.length - 1] = extendedLine;
    else lines.push(word);
  }
  return lines;
}

/**
 * Draws word-wrapped text on a rounded background.
 * @param {string} text may contain line breaks
 */
function rasterizeText(text) {
  const canvas = new OffscreenCanvas(1, 1);
  const context2d = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context2d.font = FONT;
  const lines = text.split("\n").flatMap((paragraph) => wrapText(context2d, paragraph));
  canvas.width =
    Math.min(MAX_TEXT_WIDTH, Math.max(...lines.map((line) => context2d.measureText(line).width))) +
    2 * MARGIN;
  canvas.height = lines.length * LINE_HEIGHT + MARGIN;
  context2d.fillStyle = "#181a21";
  context2d.roundRect(0, 0, canvas.width, canvas.height, MARGIN);
  context2d.fill();
  Object.assign(context2d, { font: FONT, fillStyle: "#eaebf0", textAlign: "center", textBaseline: "middle" });
  lines.forEach((line, row) =>
    context2d.fillText(line, canvas.width / 2, MARGIN / 2 + (row + 0.5) * LINE_HEIGHT, MAX_TEXT_WIDTH),
  );
  return canvas;
}
