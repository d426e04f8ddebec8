// What VR draws in front of a timed sequence: the fixation cross, and the Stop panel on request.

import { isTimedPanel } from "../panel-widgets.js";

/** @import { Sprite } from "../gl/sprites.js" */
/** @import { WorldQuad } from "./world-quad.js" */

const CROSS = { distance: 5, length: 0.175, thickness: 0.022 }; // meters: 2° by 0.25°
const STOP_PANEL_DURATION_MS = 4000;

/** @type {Sprite[]} */
export const CROSS_SPRITES = [0, 90].map((roll) => ({
  pose: new DOMMatrix()
    .rotate(0, 0, roll)
    .translate(-CROSS.length / 2, -CROSS.thickness / 2, -CROSS.distance)
    .scale(CROSS.length, CROSS.thickness),
  color: [0, 0, 0, 1],
}));

/** Hides the panel of a timed step, except for a few seconds after a trigger press. */
export class StopPanelVisibility {
  #quad;
  #hideAtMs = 0;

  /** @param {WorldQuad} quad */
  constructor(quad) {
    this.#quad = quad;
  }

  /**
   * Shows the panel of a timed step in the direction of the head, which may face away from the center.
   * @param {number} headYaw degrees, rightward
   */
  reveal(headYaw) {
    if (!isTimedPanel(this.#quad.id)) return;
    if (this.#quad.hidden) this.#quad.setYaw(headYaw);
    this.#hideAtMs = performance.now() + STOP_PANEL_DURATION_MS;
    this.update();
  }

  /** Applies the visibility. Call it on each frame. */
  update() {
    if (isTimedPanel(this.#quad.id)) this.#quad.hidden = performance.now() >= this.#hideAtMs;
    else this.#hideAtMs = 0;
  }
}
