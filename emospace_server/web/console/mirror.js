// Mirror of the participant's screen, with a rectangle that marks their current view.

import { getElement, createElement, setText } from "../desktop/dom.js";
import { createWidgetList } from "../desktop/widgets.js";

/** @import { Mirror } from "../protocol" */

const updateWidgets = createWidgetList(getElement("screen-form"), {
  sendInput() {},
  submitAnswer() {},
  async recordSpeech() {},
});
const PHASE_TITLES = {
  fixation: "A fixation cross, on grey",
  stimulus: "The picture, with no panel",
  rest: "Rest, on grey",
};
const gazeRect = getElement("gaze-rect");
let [imagesKey, panelKey] = ["", ""];

/**
 * Shows the mirrored images, view rectangle and panel, or hides the mirror if it is null.
 * @param {Mirror | null} mirror
 */
export function updateMirror(mirror) {
  getElement("mirror").hidden = !mirror;
  const { panel, pictures = [], fov, shown, look, phase } = mirror ?? {};
  const previousImagesKey = imagesKey;
  imagesKey = pictures.join();
  if (imagesKey !== previousImagesKey) {
    const images = pictures.map((base64) =>
      createElement("img", { src: `data:image/jpeg;base64,${base64}`, alt: "" }),
    );
    getElement("mirror-images").replaceChildren(...images, gazeRect);
  }
  getElement("loading").hidden = !pictures.length || Boolean(shown);
  gazeRect.hidden = !look || !fov;
  if (look && fov) {
    const [yaw, pitch, width, height] = look;
    const toPercent = (/** @type {number} */ fraction) => `${100 * fraction}%`;
    Object.assign(gazeRect.style, {
      left: toPercent(0.5 + (yaw - width / 2) / fov.horizontal),
      top: toPercent(0.5 - (pitch + height / 2) / fov.vertical),
      width: toPercent(width / fov.horizontal),
      height: toPercent(height / fov.vertical),
    });
  }
  setText(getElement("screen-title"), phase ? PHASE_TITLES[phase] : (panel?.title ?? ""));
  if (!panel || panelKey === JSON.stringify(panel)) return;
  panelKey = JSON.stringify(panel);
  updateWidgets([]); // recreate the views: a Likert view keeps the end labels that it was created with
  updateWidgets(panel.widgets.filter(({ id }) => !["stop", "actions"].includes(id)));
}
